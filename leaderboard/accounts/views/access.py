from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

View = Callable[..., HttpResponse]


def for_account(view: View) -> View:
    """Passes the logged-in account after the request, or sends the visitor to log in."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if isinstance(request.user, User):
            return view(request, request.user, **arguments)
        # After the login the browser comes back with a GET, which an action would refuse.
        return redirect_to_login(reverse("home") if arguments else request.get_full_path())

    return guarded
