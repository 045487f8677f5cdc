"""Moderation. Results are never edited here: a submission can only be withdrawn."""

from typing import Any, cast

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import QuerySet, TextField
from django.http import HttpRequest
from django.utils.html import format_html

from leaderboard import moderation
from leaderboard.ingest import entries
from leaderboard.models import Board, Case, CaseState, Device, Kernel, Submission, Token
from leaderboard.web import links

admin.site.site_header = admin.site.site_title = "Kernel Zoo admin"


class _Moderated(admin.ModelAdmin):  # type: ignore[type-arg]
    """Rows come from uploads and commands, and stay."""

    editable: tuple[str, ...] = ()
    formfield_overrides = {TextField: {"widget": forms.TextInput(attrs={"size": 60})}}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [name for name in map(str, self.fields or ()) if name not in self.editable]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        # Only what was edited, as an upload may have changed the rest since the form was read.
        obj.save(update_fields=form.changed_data)


@admin.register(Token)
class TokenAdmin(_Moderated):
    fields = list_display = (
        "name",
        "account",
        "role",
        "prefix",
        "created_at",
        "last_used_at",
        "revoked_at",
    )
    list_select_related = ("account",)
    search_fields = ("name", "prefix", "account__username")
    actions = ("revoke",)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("leaderboard.delete_token")

    @admin.action(description="Revoke the selected tokens", permissions=["change"])
    def revoke(self, request: HttpRequest, tokens: QuerySet[Token]) -> None:
        for token in tokens:
            token.revoke()
        self.message_user(request, f"Revoked: {len(tokens)}.")


class KernelForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean_baselines(self) -> dict[str, str]:
        baselines = self.cleaned_data["baselines"] or {}
        if not isinstance(baselines, dict) or not all(
            kind in ("cpu", "cuda") and isinstance(name, str) for kind, name in baselines.items()
        ):
            raise forms.ValidationError('Write it as {"cuda": "NAME", "cpu": "NAME"}.')
        return baselines


@admin.register(Kernel)
class KernelAdmin(_Moderated):
    form = KernelForm
    list_display = ("name", "defined", "ranks_by", "owner", "settings")
    list_select_related = ("owner",)
    search_fields = ("name", "title")
    editable = ("owner", "default_branch", "default_timing", "title", "description", "baselines")
    fields = ("name", "defined", "ranks_by", *editable, "settings")
    actions = ("promote",)

    def settings(self, kernel: Kernel) -> str:
        address = links.page("kernel-settings", kernel=kernel.name)
        return format_html('<a href="{}">Cases, name and ranking</a>', address)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        from_folder = ["title", "description", "baselines"] if obj and obj.defined else []
        return [*super().get_readonly_fields(request, obj), *from_folder]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if "default_branch" in form.changed_data:
            moderation.set_default_branch(obj, obj.default_branch)
        Board.objects.mark_changed(obj)

    @admin.action(description="Promote the selected kernels' waiting cases", permissions=["change"])
    def promote(self, request: HttpRequest, kernels: QuerySet[Kernel]) -> None:
        count = sum(len(moderation.promote(kernel)) for kernel in kernels)
        self.message_user(request, f"Promoted: {count}.")


@admin.register(Case)
class CaseAdmin(_Moderated):
    list_display = ("name", "kernel", "state", "in_catalogue", "fingerprint")
    fields = (*list_display, "label", "axes", "presets", "notes", "definition")
    list_filter = ("state", "kernel")
    list_select_related = ("kernel",)
    search_fields = ("name",)
    actions = ("promote", "retire")

    @admin.action(description="Promote the selected cases", permissions=["change"])
    def promote(self, request: HttpRequest, cases: QuerySet[Case]) -> None:
        chosen = _by_kernel(cases).items()
        count = sum(len(moderation.promote_chosen(kernel, ids)) for kernel, ids in chosen)
        self.message_user(request, f"Promoted: {count}.")

    @admin.action(description="Retire the selected cases", permissions=["change"])
    def retire(self, request: HttpRequest, cases: QuerySet[Case]) -> None:
        for kernel, ids in _by_kernel(cases).items():
            moderation.set_aside(kernel, ids, CaseState.RETIRED)
        self.message_user(request, "They no longer count; their history stays.")


def _by_kernel(cases: QuerySet[Case]) -> dict[Kernel, list[int]]:
    grouped: dict[Kernel, list[int]] = {}
    for case in cases.select_related("kernel"):
        grouped.setdefault(case.kernel, []).append(case.pk)
    return grouped


class DeviceForm(forms.ModelForm):  # type: ignore[type-arg]
    confirm_peak = forms.BooleanField(
        label="Confirm the peak bandwidth",
        required=False,
        help_text="A peak that you change or confirm holds every faster run off the board.",
    )

    def clean_alias_of(self) -> Device | None:
        target: Device | None = self.cleaned_data["alias_of"]
        if target and target.pk in moderation.with_its_aliases(self.instance):
            raise forms.ValidationError("Choose a device other than this one and its aliases.")
        return target

    def clean(self) -> None:
        super().clean()
        for name in ("peak_bytes_per_s", "peak_flops_per_s"):
            if (peak := self.cleaned_data.get(name)) is not None and peak <= 0:
                self.add_error(name, "A peak is above zero; leave it empty if it is unknown.")


@admin.register(Device)
class DeviceAdmin(_Moderated):
    form = DeviceForm
    list_display = ("name", "arch", "kind", "alias_of")
    list_select_related = ("alias_of",)
    search_fields = ("name",)
    editable = ("alias_of", "kind", "peak_bytes_per_s", "confirm_peak", "peak_flops_per_s")
    fields = ("name", "arch", *editable, "properties")

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        moderation.lock_all_kernels()
        changed = [name for name in form.changed_data if name != "confirm_peak"]
        is_new_peak = {"peak_bytes_per_s", "confirm_peak"} & set(form.changed_data)
        if is_new_peak:
            obj.uploaded.pop("peak_bytes_per_s", None)
        obj.save(update_fields=[*changed, *(["uploaded"] if is_new_peak else [])])
        if is_new_peak:
            entries.settle_device(obj.pk)
            moderation.apply_peak(obj)
        if "alias_of" in form.changed_data:
            moderation.set_alias(obj, obj.alias_of)


@admin.register(Submission)
class SubmissionAdmin(_Moderated):
    list_display = ("id", "kernel", "entry", "device", "account", "ran_at", "withdrawn_at")
    fields = (*list_display, "withdrawn_by", "withdrawn_reason", "branch", "commit_id")
    list_filter = (("withdrawn_at", admin.EmptyFieldListFilter), "kernel", "device")
    list_select_related = ("kernel", "entry", "device", "account")
    search_fields = ("entry__implementation", "account__username", "commit_id")
    actions = ("withdraw", "reinstate")

    def view_on_site(self, obj: Submission) -> str:
        return links.submission(obj.pk)

    @admin.action(description="Withdraw the selected submissions", permissions=["change"])
    def withdraw(self, request: HttpRequest, submissions: QuerySet[Submission]) -> None:
        for submission in submissions:
            moderation.withdraw(submission, cast(User, request.user), "Withdrawn by an admin.")
        self.message_user(request, f"Withdrawn: {len(submissions)}.")

    @admin.action(description="Reinstate the selected submissions", permissions=["change"])
    def reinstate(self, request: HttpRequest, submissions: QuerySet[Submission]) -> None:
        for submission in submissions:
            moderation.reinstate(submission)
        self.message_user(request, f"Reinstated: {len(submissions)}.")
