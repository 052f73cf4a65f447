"""Runs the watch on random days of a fleet of DAGs, and compares its messages with an oracle's.

strategies -> plan -> history -> playback -> driver -> messages
                         └-> oracle -> checks <-----------┘

A fleet is small, and meets every accident of Airflow and of the watch. A company is large, and noisy.
Neither has task limits, the forecast, a store file that is replaced, or PostgreSQL.
"""
