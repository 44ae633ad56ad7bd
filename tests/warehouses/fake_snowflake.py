"""Serves fakesnow on a port. It needs an older Snowflake driver than we do, so it runs apart."""

import sys
from importlib import import_module

import pyarrow as pa
import uvicorn
from fakesnow import arrow

server = import_module("fakesnow.server")  # the package has a function of that name too
respond, as_struct = server.JSONResponse, arrow.timestamp_to_sf_struct


def with_what_newer_drivers_need(content, **options):
    if token := (content.get("data") or {}).get("token"):
        content["data"] |= {"masterToken": token, "sessionId": 1}
    return respond(content, **options)


def with_nulls_where_newer_drivers_look(times):
    times = times.combine_chunks() if isinstance(times, pa.ChunkedArray) else times
    filled = as_struct(times.fill_null(pa.scalar(0, times.type)))
    return pa.StructArray.from_arrays(filled.flatten(), fields=filled.type, mask=times.is_null())


arrow.timestamp_to_sf_struct = with_nulls_where_newer_drivers_look
server.JSONResponse = with_what_newer_drivers_need
uvicorn.run(server.app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
