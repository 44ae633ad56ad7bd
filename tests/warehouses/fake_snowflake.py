"""Serves fakesnow on a port. It needs an older Snowflake driver than we do, so it runs apart."""

import sys
from importlib import import_module

import duckdb
import pyarrow as pa
import uvicorn
from fakesnow import arrow
from fakesnow.cursor import FakeSnowflakeCursor
from snowflake.connector.errors import ProgrammingError

server = import_module("fakesnow.server")  # the package has a function of that name too
respond, as_struct = server.JSONResponse, arrow.timestamp_to_sf_struct
execute, running = FakeSnowflakeCursor.execute, []


def with_what_newer_drivers_need(content, **options):
    if token := (content.get("data") or {}).get("token"):
        content["data"] |= {"masterToken": token, "sessionId": 1}
    return respond(content, **options)


def with_nulls_where_newer_drivers_look(times):
    times = times.combine_chunks() if isinstance(times, pa.ChunkedArray) else times
    filled = as_struct(times.fill_null(pa.scalar(0, times.type)))
    return pa.StructArray.from_arrays(filled.flatten(), fields=filled.type, mask=times.is_null())


def with_cancelling(cursor, statement, *arguments, **options):
    """Adds Snowflake's function that stops a session's statements, and one that counts all."""
    if statement == "SELECT SYSTEM$CANCEL_ALL_QUERIES(1)":
        for other in running:
            if other._conn is cursor._conn:
                other._duck_conn.interrupt()
        statement = "SELECT 1"
    statement = statement.replace("running_statements()", str(len(running)))
    running.append(cursor)
    try:
        return execute(cursor, statement, *arguments, **options)
    except duckdb.InterruptException:
        raise ProgrammingError("SQL execution canceled", 604, "57014") from None
    finally:
        running.remove(cursor)


FakeSnowflakeCursor.execute = with_cancelling
arrow.timestamp_to_sf_struct = with_nulls_where_newer_drivers_look
server.JSONResponse = with_what_newer_drivers_need
uvicorn.run(server.app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
