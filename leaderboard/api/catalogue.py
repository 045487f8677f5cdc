"""Kernels with their cases, and devices."""

from collections import defaultdict
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.api.base import ZooView, absolute_url
from leaderboard.api.fields import errors, names, number, text
from leaderboard.api.paging import PageQuery, page_of, respond_with_page
from leaderboard.catalogue import sync_catalogue
from leaderboard.models import Case, CaseState, Device, Kernel
from leaderboard.pages import links
from leaderboard.rankings.boards import find_kernel


class CaseSerializer(serializers.Serializer[Any]):
    name = text()
    fingerprint = text()
    state = text("ranked, waiting or unmeasured.")
    label = text()  # type: ignore[assignment]
    axes = serializers.DictField()
    presets = names()
    primary = serializers.BooleanField()
    notes = text()
    bytes_per_call = number()
    flops_per_call = number()
    # Only the cases of a kernel's own case file have these.
    inputs = serializers.DictField(required=False)
    outputs = serializers.DictField(required=False)
    attrs = serializers.DictField(required=False)
    tunables = serializers.DictField(required=False)
    provenance = serializers.DictField(required=False)


class KernelSerializer(serializers.Serializer[Any]):
    id = text("As in a document's kernel_id.")
    name = text("The same.")
    url = text("Its board.")
    title = text()
    description = text()
    defined = serializers.BooleanField(help_text="Whether it has a folder with a reference.")
    ranks_by = text("time, or the rate a second of flops, bytes or items.")
    baselines = serializers.DictField(help_text="By kind of device.")
    owner = text(allow_null=True)
    cases = CaseSerializer(many=True)


class DeviceSerializer(serializers.Serializer[Any]):
    name = text()
    arch = text()
    kind = text()
    peak_bytes_per_s = number()
    peak_flops_per_s = number()
    properties = serializers.DictField()
    alias_of = text("The device on whose boards its results rank.", allow_null=True)


class KernelList(ZooView):
    @extend_schema(
        operation_id="list_kernels",
        parameters=[PageQuery],
        responses={200: page_of(KernelSerializer), **errors()},
    )
    def get(self, request: Request) -> Response:
        """The catalogue: defined and external kernels, with their cases."""
        sync_catalogue()
        kernels = Kernel.objects.select_related("owner")
        return respond_with_page(
            request, kernels, lambda page: _describe(request, page), newest_first=False
        )


class KernelDetail(ZooView):
    @extend_schema(operation_id="read_kernel", responses={200: KernelSerializer, **errors(404)})
    def get(self, request: Request, name: str) -> Response:
        """One kernel. Its name may hold slashes."""
        sync_catalogue()
        return Response(_describe(request, [find_kernel(name)])[0])


class DeviceList(ZooView):
    @extend_schema(
        operation_id="list_devices",
        parameters=[PageQuery],
        responses={200: page_of(DeviceSerializer), **errors()},
    )
    def get(self, request: Request) -> Response:
        """The device models that results have come from."""
        devices = Device.objects.select_related("alias_of")
        return respond_with_page(
            request,
            devices,
            lambda page: DeviceSerializer(page, many=True).data,
            newest_first=False,
        )


def _describe(request: Request, kernels: list[Kernel]) -> list[dict[str, Any]]:
    rows = Case.objects.filter(kernel__in=kernels).exclude(state=CaseState.RETIRED)
    columns = [name for name, field in CaseSerializer().fields.items() if field.required]
    cases = defaultdict(list)
    for row in rows.order_by("position", "pk").values("kernel_id", "definition", *columns):
        kernel_id, definition = row.pop("kernel_id"), row.pop("definition")
        cases[kernel_id].append(row | definition)
    return [
        {
            "id": kernel.name,
            "name": kernel.name,
            "url": absolute_url(request, links.board(kernel.name)),
            "title": kernel.title or kernel.name,
            "description": kernel.description,
            "defined": kernel.defined,
            "ranks_by": kernel.ranks_by,
            "baselines": kernel.baselines,
            "owner": kernel.owner and kernel.owner.username,
            "cases": cases[kernel.pk],
        }
        for kernel in kernels
    ]
