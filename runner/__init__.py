import zoo  # noqa: F401 (it keeps old module paths importable)
