from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard import moderation
from leaderboard.api.submissions import SubmissionSerializer
from leaderboard.web.api_fields import errors, text
from leaderboard.web.api_views import ZooView
from zoo.errors import InputError
from zoo.validation import strict_json


class WithdrawalSerializer(serializers.Serializer[Any]):
    reason = text(default="", max_length=moderation.MAX_REASON_LENGTH)


class Withdraw(ZooView):
    @extend_schema(
        operation_id="withdraw_submission",
        request=WithdrawalSerializer,
        responses={200: SubmissionSerializer, **errors(403, 404, 413)},
    )
    def post(self, request: Request, submission_id: int) -> Response:
        """Make all as if it had never been uploaded. For its uploader or an admin."""
        submission = moderation.find_changeable(submission_id, self.account)
        body = self.body()
        # What clients send for a form with no fields.
        is_empty = not body.strip() or (body.startswith(b"--") and b"name=" not in body)
        if not isinstance(given := {} if is_empty else strict_json.loads(body), dict):
            raise InputError('the body must be empty, or a JSON object such as {"reason": "..."}')
        form = WithdrawalSerializer(data=given)
        form.is_valid(raise_exception=True)
        moderation.withdraw(submission, self.account, form.validated_data["reason"])
        return Response(SubmissionSerializer(submission, context={"request": request}).data)


class Reinstate(ZooView):
    @extend_schema(
        operation_id="reinstate_submission",
        request=None,
        responses={200: SubmissionSerializer, **errors(403, 404)},
    )
    def post(self, request: Request, submission_id: int) -> Response:
        """Undo a withdrawal. Only an admin can undo an admin's."""
        submission = moderation.find_changeable(submission_id, self.account, to_reinstate=True)
        moderation.reinstate(submission)
        return Response(SubmissionSerializer(submission, context={"request": request}).data)
