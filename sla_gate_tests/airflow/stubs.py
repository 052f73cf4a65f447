"""Puts something between the client and the fake."""

import traceback

import httpx

from sla_gate.airflow import Airflow


def through(fake, handler, **settings):
    transport = httpx.MockTransport(handler)
    return Airflow(fake.settings(**settings), clock=fake.clock, transport=transport, backoff=(0, 0))


def editing(fake, name, edit):
    """A client for which `edit` changes the list `name` in each answer that has one."""

    def handler(request):
        response = fake.handle(request)
        if not response.is_success or name not in (body := response.json()):
            return response
        edit(body[name])
        return httpx.Response(200, json=body)

    return through(fake, handler)


def full_text(error):
    """With the errors behind it, also those that a traceback would hide."""
    text = "".join(traceback.format_exception_only(error)) + repr(error)
    behind = error.__cause__ or error.__context__
    return text + (full_text(behind) if behind else "")
