"""Django's settings, from the environment. docs/settings.md lists the variables."""

from typing import Any

import environ
from django.utils.functional import SimpleLazyObject

from leaderboard.site.environment import (
    database,
    host_of,
    public_url,
    secret_key,
    switch,
    whole_number,
)
from zoo.fleet import TRANSPORT_OPTIONS
from zoo.paths import data_dir, resource_dir
from zoo.text import MAX_INPUT_BYTES

env = environ.Env()

ZOO_DATA_DIR = data_dir()
ZOO_PUBLIC_URL = public_url()
ZOO_PRIVATE = switch("ZOO_PRIVATE")
ZOO_PUBLIC_SOURCE = switch("ZOO_PUBLIC_SOURCE")
ZOO_ON_THE_NETWORK = False  # `serve` sets it.
ZOO_UPLOADS_PER_MINUTE = whole_number("ZOO_UPLOADS_PER_MINUTE", default=6000)
ZOO_JOB_LEASE_S = whole_number("ZOO_JOB_LEASE_S", default=60)
ZOO_JOB_ATTEMPTS = whole_number("ZOO_JOB_ATTEMPTS", default=3)
ZOO_JOBS_PER_ACCOUNT = whole_number("ZOO_JOBS_PER_ACCOUNT", default=200)
ZOO_NIGHTLY_KERNELS = [name.strip() for name in env.list("ZOO_NIGHTLY_KERNELS", default=[])]
ZOO_NIGHTLY_AT = env.str("ZOO_NIGHTLY_AT", default="02:00")
# A lower layer may not import a higher one, so these are found by name.
ZOO_LOCAL_SERVER = "leaderboard.site.local_server.local_server"

DEBUG = switch("ZOO_DEBUG")
# Lazy, so that a command that signs nothing leaves nothing in the data folder.
SECRET_KEY = SimpleLazyObject(secret_key)
DATABASES = {"default": database()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

ZOO_NAMED_HOSTS = [host.strip() for host in env.list("ZOO_ALLOWED_HOSTS", default=[])]
if ZOO_PUBLIC_URL:
    ZOO_NAMED_HOSTS.append(host_of(ZOO_PUBLIC_URL))
    CSRF_TRUSTED_ORIGINS = [ZOO_PUBLIC_URL]
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *ZOO_NAMED_HOSTS]

if ZOO_PUBLIC_URL.startswith("https:"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    # Probes and runners on the server's own machine do not go through the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^health/$", r"^api/"]
    # Under the year that browsers' preload lists demand, so the choice can be taken back.
    SECURE_HSTS_SECONDS = 30 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "leaderboard",
    "leaderboard.accounts",
    "leaderboard.alerts",
    "leaderboard.jobs",
    "leaderboard.pages",
    "runner",
    # urls.py loads the admin's pages, so a command starts without them and the API's libraries.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "leaderboard.site.middleware.content_security_policy",
    "leaderboard.site.middleware.limit_forms",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "leaderboard.site.middleware.Addresses",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "leaderboard.site.middleware.PrivateMode",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

CSRF_FAILURE_VIEW = "leaderboard.web.errors.csrf_failure"
ROOT_URLCONF = "leaderboard.site.urls"
WSGI_APPLICATION = "leaderboard.site.wsgi.application"

TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [resource_dir("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [resource_dir("static")]
WHITENOISE_USE_FINDERS = True

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "/"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]

TIME_ZONE = "UTC"
USE_I18N = False

DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_INPUT_BYTES
# A board's address may name each of its cases, with a weight.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["leaderboard.web.access.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["leaderboard.web.access.TokenToWrite"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "leaderboard.web.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Kernel Zoo",
    "DESCRIPTION": "Data holds base units and ratios. Writing needs a token.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": ["leaderboard.api.openapi.add_document_schema"],
}

CELERY_BROKER_URL = env.str("CELERY_BROKER_URL", default="")
CELERY_BROKER_TRANSPORT_OPTIONS = TRANSPORT_OPTIONS
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "zoo.server"
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_WORKER_PREFETCH_MULTIPLIER = 1

# With DEBUG off, Django's default is to mail errors to admins and print nothing.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {
        "django": {"handlers": ["stderr"], "level": "ERROR"},
        # The answer already says what to set.
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        "django.server": {"handlers": ["stderr"], "level": "ERROR", "propagate": False},
        "leaderboard": {"handlers": ["stderr"], "level": "DEBUG" if DEBUG else "WARNING"},
    },
}
