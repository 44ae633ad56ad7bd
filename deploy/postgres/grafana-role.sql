-- A role that can read the three views, and nothing else of Afterscore's.
-- Run it on the store after the first start, as a role that may create roles:
--
--     GRAFANA_DB_PASSWORD=... psql --file grafana-role.sql
--
-- It may be run again, and then sets the password anew. It needs psql 15 or newer.

\set ON_ERROR_STOP on
\getenv password GRAFANA_DB_PASSWORD

SELECT 'CREATE ROLE afterscore_grafana LOGIN'
WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'afterscore_grafana') \gexec

ALTER ROLE afterscore_grafana PASSWORD :'password';
ALTER ROLE afterscore_grafana SET default_transaction_read_only = on;
ALTER ROLE afterscore_grafana SET statement_timeout = '30s';

SELECT format('GRANT USAGE ON SCHEMA %I TO afterscore_grafana', current_schema()) \gexec
GRANT SELECT ON afterscore_history, afterscore_history_by_segment, afterscore_history_by_version
    TO afterscore_grafana;
