from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.alerts import alerts, states
from leaderboard.alerts.models import ANSWERS, State
from leaderboard.alerts.serializers import AlertSerializer, describe
from leaderboard.web.api import (
    PageQuery,
    ZooView,
    errors,
    optional,
    page_of,
    read_query,
    respond_with_page,
    text,
)
from leaderboard.web.links import absolute_url
from zoo import validation


class AlertQuery(PageQuery):
    kernel = optional()
    device = optional()
    implementation = optional()
    state = serializers.ChoiceField(State.values, required=False)


class DecisionSerializer(serializers.Serializer[Any]):
    state = serializers.ChoiceField(ANSWERS)
    reason = text("Needed to accept or mute.", max_length=alerts.MAX_REASON_LENGTH, default="")


class AlertList(ZooView):
    @extend_schema(
        operation_id="list_alerts",
        parameters=[AlertQuery],
        responses={200: page_of(AlertSerializer), **errors()},
    )
    def get(self, request: Request) -> Response:
        """Slowdowns and new failures on the default branch, last raised first."""
        query = read_query(request, AlertQuery)
        found = alerts.listed(*map(query.get, ("kernel", "device", "implementation", "state")))
        return respond_with_page(request, found, lambda p: describe(p, absolute_url(request, "")))


class AlertDetail(ZooView):
    @extend_schema(operation_id="read_alert", responses={200: AlertSerializer, **errors(404)})
    def get(self, request: Request, id: int) -> Response:
        """One alert, with all its cases."""
        found = alerts.find_alert(id)
        return Response(describe([found], absolute_url(request, ""), most_cases=None)[0])

    @extend_schema(
        operation_id="answer_alert",
        request=DecisionSerializer,
        responses={200: AlertSerializer, **errors(403, 404, 413)},
    )
    def post(self, request: Request, id: int) -> Response:
        """Accept, mute or reopen it. For the run's uploader, the kernel's owner and admins."""
        alert = alerts.find_alert(id)
        decision = DecisionSerializer(data=validation.loads(self.body()))
        decision.is_valid(raise_exception=True)
        given = decision.validated_data
        states.decide(alert, self.account, State(given["state"]), given["reason"])
        return self.get(request, id)
