"""The console process: the operator's page, and the protocol as JSON over HTTP."""
