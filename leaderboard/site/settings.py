SECRET_KEY = "replaced by the server's settings"
