from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard import moderation
from leaderboard.api.submissions import SubmissionSerializer
from leaderboard.models import Submission
from leaderboard.web.api_fields import errors, text
from leaderboard.web.api_views import ZooView
from leaderboard.web.pagination import read_query
from zoo.errors import InputError
from zoo.validation import strict_json


class WithdrawalSerializer(serializers.Serializer[Any]):
    reason = text(default="", max_length=moderation.MAX_REASON_LENGTH)


class FileQuery(serializers.Serializer[Any]):
    whole_file = serializers.BooleanField(
        default=False, help_text="Also the other runs that were imported from its file."
    )


class ChangedSerializer(SubmissionSerializer):
    changed_ids = serializers.SerializerMethodField(help_text="The runs that this call changed.")

    class Meta(SubmissionSerializer.Meta):
        fields = read_only_fields = [*SubmissionSerializer.Meta.fields, "changed_ids"]

    def get_changed_ids(self, submission: Submission) -> list[int]:
        return list(self.context["ids"])


class Withdraw(ZooView):
    @extend_schema(
        operation_id="withdraw_submission",
        parameters=[FileQuery],
        request=WithdrawalSerializer,
        responses={200: ChangedSerializer, **errors(403, 404, 413)},
    )
    def post(self, request: Request, submission_id: int) -> Response:
        """Take it off every board and list. For its uploader or an admin."""
        submission = moderation.find_changeable(submission_id, self.account)
        body = self.body()
        # What clients send for a form with no fields.
        is_empty = not body.strip() or (body.startswith(b"--") and b"name=" not in body)
        if not isinstance(given := {} if is_empty else strict_json.loads(body), dict):
            raise InputError('the body must be empty, or a JSON object such as {"reason": "..."}')
        form = WithdrawalSerializer(data=given)
        form.is_valid(raise_exception=True)
        reason, query = form.validated_data["reason"], read_query(request, FileQuery)
        ids = moderation.withdraw(submission, self.account, reason, whole_file=query["whole_file"])
        return Response(
            ChangedSerializer(submission, context={"request": request, "ids": ids}).data
        )


class Reinstate(ZooView):
    @extend_schema(
        operation_id="reinstate_submission",
        parameters=[FileQuery],
        request=None,
        responses={200: ChangedSerializer, **errors(403, 404)},
    )
    def post(self, request: Request, submission_id: int) -> Response:
        """Undo a withdrawal. Only an admin can undo an admin's."""
        submission = moderation.find_changeable(submission_id, self.account, to_reinstate=True)
        ids = moderation.reinstate(
            submission, whole_file=read_query(request, FileQuery)["whole_file"]
        )
        return Response(
            ChangedSerializer(submission, context={"request": request, "ids": ids}).data
        )
