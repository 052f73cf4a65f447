"""Scores `sla: auto` and the forecast on real durations.

The forecast watches each Bitcoin Core run in which at least 15 jobs ran and all succeeded, with jobs as
tasks. CI has no deadlines, so each run is tried against 1.2, 1.5 and 2 times the median of the 30 before it.
`sla: auto` takes those whole runs, and each job, as a DAG. Both know only the runs that had ended.

The data is not part of this project. Make two files in one folder:

bitcoin_ci_jobs.csv: 923 GitHub Actions runs of September and October 2025, from `tasks.json.gz` in
https://github.com/willcl-ark/bitcoin-core-ci-stats at commit 1d280fe. The repository has the MIT licence; the
data has none of its own. The columns are `run_id`, `job`, `status`, and `run_created`, `start` and `end` in
Unix seconds.

julia_ci_jobs.csv: 134 passed Buildkite builds, mostly of November and December 2025, from
`data/timing_summary.json` in Ian Butterworth's https://github.com/JuliaCI/julia-ci-timing at commit 0a8b0bf,
under the MIT licence. The columns are `job`, `build`, `date` (2025-11-01 02:52) and `duration_s`.
"""
