"""Kernels with their cases, and devices."""

from collections import defaultdict
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.ingest.kernel_sync import sync_for_reader
from leaderboard.models import Case, CaseState, Device, Kernel
from leaderboard.web import links
from leaderboard.web.api import (
    PageQuery,
    ZooView,
    errors,
    names,
    number,
    page_of,
    respond_with_page,
    text,
)


class CaseSerializer(serializers.Serializer[Any]):
    name = text()
    fingerprint = text()
    state = text("ranked, waiting, optional or unmeasured.")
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

    def to_representation(self, instance: dict[str, Any]) -> dict[str, Any]:
        """From a row of plain values, as a catalogue holds thousands of cases."""
        row = instance | instance["definition"]
        return {name: row[name] for name in self._declared_fields if name in row}


class KernelSerializer(serializers.Serializer[Any]):
    id = text("As in a document's kernel_id.", source="name")
    name = text("The same.")
    url = serializers.SerializerMethodField(help_text="Its board.")
    title = serializers.SerializerMethodField()
    description = text()
    set = text("The problem set that it belongs to, if any.", source="set_name")
    defined = serializers.BooleanField(help_text="Whether it has a folder.")
    ranks_by = text("time, or the rate a second of flops, bytes or items.")
    baselines = serializers.DictField(help_text="By kind of device.")
    owner = text(allow_null=True)
    cases = CaseSerializer(many=True, source="listed_cases")

    def get_url(self, kernel: Kernel) -> str:
        return links.absolute_url(self.context["request"], links.board(kernel.name))

    def get_title(self, kernel: Kernel) -> str:
        return kernel.title or kernel.name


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
        sync_for_reader()
        kernels = Kernel.objects.public().select_related("owner")
        return respond_with_page(
            request, kernels, lambda page: _describe(request, page), newest_first=False
        )


class KernelDetail(ZooView):
    @extend_schema(operation_id="read_kernel", responses={200: KernelSerializer, **errors(404)})
    def get(self, request: Request, name: str) -> Response:
        """One kernel. Its name may hold slashes."""
        sync_for_reader(name)
        return Response(_describe(request, [Kernel.objects.find(name)])[0])


class DeviceList(ZooView):
    @extend_schema(
        operation_id="list_devices",
        parameters=[PageQuery],
        responses={200: page_of(DeviceSerializer), **errors()},
    )
    def get(self, request: Request) -> Response:
        """The device models that results have come from."""
        devices = Device.objects.public().select_related("alias_of")
        describe = DeviceSerializer(many=True).to_representation
        return respond_with_page(request, devices, describe, newest_first=False)


def _describe(request: Request, kernels: list[Kernel]) -> Any:
    rows = Case.objects.public().filter(kernel__in=kernels).exclude(state=CaseState.RETIRED)
    cases = defaultdict(list)
    for row in rows.order_by("position", "pk").values():
        cases[row["kernel_id"]].append(row)
    for kernel in kernels:
        vars(kernel)["listed_cases"] = cases[kernel.pk]
    return KernelSerializer(kernels, many=True, context={"request": request}).data
