"""The owner's settings. Every change shows first who would lose a rank."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, ClassVar, NamedTuple, cast

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from leaderboard import moderation, ownership
from leaderboard.ingest import problem_versions
from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.models import Board, CaseState, Entry, Kernel, RanksBy, key_of
from leaderboard.pages.common.scope import Scope, read_scope
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.selection import MAX_PATTERN_LENGTH, MAX_PATTERNS
from leaderboard.web import links, query
from leaderboard.web.responses import refusing
from zoo.errors import InputError, excerpt, some_of

_ROWS_SHOWN = 100

_NAMES_OFFERED = 10


class SettingForm(forms.Form):
    """One for each thing that a kernel's owner can change."""

    # Its anchor on the page, and the `action` that it posts.
    action: ClassVar[str]
    heading: ClassVar[str]
    explanation: ClassVar[str]
    # Whether the kernel's folder decides this, if it has one.
    is_the_folders: ClassVar[bool] = False

    def __init__(self, kernel: Kernel, user: User, data: Any = None, **kwargs: Any) -> None:
        super().__init__(data, auto_id=f"{self.action}_%s", **kwargs)
        self.kernel, self.user = kernel, user
        self.initial = self.present() | dict(self.initial)

    @classmethod
    def suits(cls, kernel: Kernel) -> bool:
        return not (kernel.defined and cls.is_the_folders)

    def present(self) -> dict[str, Any]:
        """The values that the form starts with."""
        return {name: getattr(self.kernel, name, None) for name in self.fields}

    def apply(self, kernel: Kernel) -> str:
        """Change the locked kernel. Returns what was done, in the imperative."""
        raise NotImplementedError


class AdoptForm(SettingForm):
    action, heading = "adopt", "Adopt a run's cases"
    explanation = "Its cases become the ranked ones, and those that it lacks are retired."
    run = forms.IntegerField(label="Submission", min_value=1, max_value=2**62)

    def present(self) -> dict[str, Any]:
        trunk = self.kernel.submissions.active().filter(branch_key="")
        return {"run": trunk.order_by("pk").values_list("pk", flat=True).last()}

    def apply(self, kernel: Kernel) -> str:
        ownership.adopt(kernel, self.cleaned_data["run"])
        return f"Adopt the cases of submission {self.cleaned_data['run']}"


class CasesForm(SettingForm):
    action, heading = "cases", "Promote or retire cases"
    explanation = "A retired case keeps its history, and can be promoted again."
    change = forms.ChoiceField(choices=[("promote", "Promote"), ("retire", "Retire")])
    cases = forms.CharField(
        required=False,
        label="Cases: a name or glob on each line",
        widget=forms.Textarea({"placeholder": "all that wait", "rows": 2}),
    )

    def present(self) -> dict[str, Any]:
        return {}

    def apply(self, kernel: Kernel) -> str:
        globs = list(filter(None, map(str.strip, self.cleaned_data["cases"].splitlines())))
        if self.cleaned_data["change"] == "retire":
            if not globs:
                raise InputError("Name the cases to retire.")
            moderation.set_aside(kernel, _matching(kernel, globs), CaseState.RETIRED)
            return f"Retire {some_of(globs)}"
        if not globs:
            if not moderation.promote(kernel):
                raise InputError("No case is waiting. Name the cases to promote.")
            return "Promote all the cases that wait"
        moderation.promote_chosen(kernel, _matching(kernel, globs, present_only=True))
        return f"Promote {some_of(globs)}"


class ProblemForm(SettingForm):
    action, heading = "problem", "Accept another problem hash"
    explanation = (
        "After an edit of the reference, generators or tolerances that changes no answer, "
        "the runs from before it can keep their ranks."
    )
    change = forms.ChoiceField(choices=[("accept", "Accept"), ("undo", "Take back")])
    hash = forms.ChoiceField()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        lines = problem_versions.describe(self.kernel)
        lines.pop(self.kernel.problem_hash, None)
        choices = list(lines.items()) or [("", "No run has another hash than the folder")]
        cast(forms.ChoiceField, self.fields["hash"]).choices = choices

    @classmethod
    def suits(cls, kernel: Kernel) -> bool:
        return has_reference(kernel)

    def apply(self, kernel: Kernel) -> str:
        chosen = self.cleaned_data["hash"]
        if self.cleaned_data["change"] == "undo":
            problem_versions.take_back(kernel, chosen)
            return f"Stop counting the runs that were checked against {excerpt(chosen)}"
        problem_versions.accept(kernel, chosen)
        return f"Count the runs that were checked against {excerpt(chosen)}"


class RanksByForm(SettingForm):
    action, heading = "ranks-by", "Rank by"
    explanation = "A run that does not give this figure is not ranked."
    chosen_ranks_by = forms.ChoiceField(
        label="Figure",
        required=False,
        choices=[("", "The time, or else the first upload's rate"), *RanksBy.choices],
    )

    def apply(self, kernel: Kernel) -> str:
        ownership.rank_by(kernel, self.cleaned_data["chosen_ranks_by"])
        return f"Rank by {RanksBy(kernel.ranks_by or RanksBy.TIME).label.lower()}"


class BranchForm(SettingForm):
    action, heading = "branch", "Default branch"
    explanation = (
        "Its runs move the board, past ones too. So do those on main, master or no branch."
    )
    default_branch = forms.CharField(label="Branch", required=False, max_length=500)

    def apply(self, kernel: Kernel) -> str:
        name = self.cleaned_data["default_branch"].removeprefix("refs/heads/")
        moderation.set_default_branch(kernel, name)
        if not name:
            return "Count only main and master as the default branch"
        runs = kernel.submissions.active().filter(branch__in=[name, f"refs/heads/{name}"])
        return f'Make "{excerpt(name)}" the default branch (runs on it so far: {runs.count():,})'


class TimingForm(SettingForm):
    action, heading = "timing", "Default timing"
    explanation = "Links and badges that name no timing method show this one's board."
    default_timing = forms.ChoiceField(label="Timing", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        timings = sorted(
            {board.timing for board, _ in Board.objects.with_entry_counts(self.kernel)}
        )
        choices = [("", "Follow the owner's runs"), *((t, excerpt(t)) for t in timings)]
        cast(forms.ChoiceField, self.fields["default_timing"]).choices = choices

    def apply(self, kernel: Kernel) -> str:
        timing = self.cleaned_data["default_timing"]
        ownership.describe(kernel, default_timing=timing)
        return f'Show "{excerpt(timing)}" first' if timing else "Follow the owner's runs"


class BaselineForm(SettingForm):
    action, heading = "baseline", "Baseline"
    explanation = "The implementation that speed-ups are stated against."
    is_the_folders = True
    cuda = forms.CharField(label="On GPUs", required=False)
    cpu = forms.CharField(label="On CPUs", required=False)

    def present(self) -> dict[str, Any]:
        return dict(self.kernel.baselines)

    def apply(self, kernel: Kernel) -> str:
        baselines = {kind: name for kind, name in self.cleaned_data.items() if name}
        entries = Entry.objects.filter(board__kernel=kernel, listed=True)
        for name in baselines.values():
            if not entries.filter(key=key_of(name)).exists():
                names = entries.order_by("implementation").values_list("implementation", flat=True)
                known = ", ".join(map(excerpt, names.distinct()[:_NAMES_OFFERED])) or "none"
                raise InputError(f'No entry is called "{excerpt(name)}". There are: {known}.')
        ownership.describe(kernel, baselines=baselines)
        return f"State speed-ups against {some_of(sorted(set(baselines.values()))) or 'nothing'}"


class TitleForm(SettingForm):
    action, heading = "title", "Title"
    explanation = "Shown beside the name, and searched on the home page."
    is_the_folders = True
    title = forms.CharField(required=False, max_length=200)
    description = forms.CharField(required=False, max_length=2000)

    def apply(self, kernel: Kernel) -> str:
        ownership.describe(kernel, **self.cleaned_data)
        return "Change the title and description"


class RenameForm(SettingForm):
    action, heading = "rename", "Rename"
    explanation = "Links and uploads that use the old name go on working."
    is_the_folders = True
    name = forms.CharField(label="New name", max_length=500)

    def apply(self, kernel: Kernel) -> str:
        old = kernel.name
        ownership.rename(kernel, self.cleaned_data["name"])
        return f"Rename {excerpt(old)} to {excerpt(kernel.name)}"


class OwnerForm(SettingForm):
    action, heading = "owner", "Hand over"
    explanation = "Afterwards only the new owner and the admins can change these settings."
    account = forms.CharField(label="New owner", max_length=150)

    def apply(self, kernel: Kernel) -> str:
        name = self.cleaned_data["account"]
        if not (owner := User.objects.filter(username=name, is_active=True).first()):
            raise InputError(f'There is no active account "{excerpt(name)}".')
        ownership.hand_over(kernel, owner)
        return f"Hand {excerpt(kernel.name)} over to {name}"


class DeleteForm(SettingForm):
    action, heading = "delete", "Delete"
    explanation = "Withdraws every run, which frees the name. Uploaders can reinstate their own."
    is_the_folders = True

    def apply(self, kernel: Kernel) -> str:
        runs = kernel.submissions.active()
        accounts: Iterable[str] = runs.values_list("account__username", flat=True).distinct()
        what = f"all its runs ({runs.count():,}, by {some_of(sorted(accounts))})"
        ownership.delete(kernel, self.user)
        return f"Delete {excerpt(kernel.name)}, and withdraw {what}"


FORMS: list[type[SettingForm]] = [
    *(AdoptForm, CasesForm, ProblemForm, RanksByForm, BranchForm, TimingForm),
    *(BaselineForm, TitleForm, RenameForm, OwnerForm, DeleteForm),
]


class Place(NamedTuple):
    implementation: str
    account: str
    board: str
    rank: int | None
    submission_id: int
    reason: str


@dataclass(frozen=True)
class Preview:
    summary: str
    # The names of the cases that would begin to count, and of those that would stop.
    added: list[str]
    retired: list[str]
    # Each entry that would change its rank or its version, before and after. Those that lose
    # their rank come first.
    moves: list[tuple[Place | None, Place | None]]

    @property
    def loser_count(self) -> int:
        return sum(map(_loses, self.moves))

    @property
    def key(self) -> str:
        """Stands for what the owner agrees to. A new run that moves no rank leaves it as it is."""
        moves = [(old and old[:4], new and new[:4]) for old, new in self.moves]
        return key_of(repr((self.summary, self.added, self.retired, moves)))


@require_http_methods(["GET", "HEAD", "POST"])
@login_required
@refusing
def kernel_settings(request: HttpRequest) -> HttpResponse:
    scope, user = read_scope(request), cast(User, request.user)
    kernel = scope.kernel
    _check_owner(user, kernel)
    offered = [form for form in FORMS if form.suits(kernel)]
    run = query.integer(request, "run")
    by_action = {f.action: f(kernel, user, initial={"run": run} if run else {}) for f in offered}
    if request.method == "POST":
        if (action := request.POST.get("action")) not in by_action:
            raise InputError("This kernel has no such setting.")
        form = by_action[action] = type(by_action[action])(kernel, user, request.POST)
        try:
            if form.is_valid():
                return _preview_or_apply(scope, form)
        except InputError as error:
            form.add_error(None, str(error))
    context = {"scope": scope, "forms": by_action.values(), **_cases(kernel)}
    status = 400 if request.method == "POST" else 200
    return render(request, "pages/kernel_settings.html", context, status=status)


def _check_owner(user: User, kernel: Kernel) -> None:
    if not moderation.may_promote(user, kernel):
        who = f"its owner, {kernel.owner}, or an admin" if kernel.owner else "an admin"
        raise PermissionDenied(f"Only {who} can change this kernel's settings.")


def _cases(kernel: Kernel) -> dict[str, Any]:
    by_state = [
        (state.label, found[:_ROWS_SHOWN], max(len(found) - _ROWS_SHOWN, 0))
        for state in (CaseState.WAITING, CaseState.RANKED, CaseState.OPTIONAL, CaseState.RETIRED)
        if (found := list(kernel.cases.filter(state=state).titles().values()))
    ]
    return {"cases": by_state, "aliases": kernel.aliases.values_list("name", flat=True)}


def _preview_or_apply(scope: Scope, form: SettingForm) -> HttpResponse:
    confirmed = scope.request.POST.get("confirm")
    found = _try_out(form, confirmed)
    if found.key == confirmed:
        messages.success(scope.request, f"Done: {found.summary}.")
        remaining = Kernel.objects.public().filter(pk=scope.kernel.pk).first()
        return redirect(links.board(remaining.name) if remaining else links.page("home"))
    context = {
        "scope": scope,
        "form": form,
        "preview": found,
        "is_outdated": confirmed is not None,
        "moves": [(old or new, old, new) for old, new in found.moves[:_ROWS_SHOWN]],
    }
    return render(scope.request, "pages/kernel_settings_preview.html", context)


def _matching(kernel: Kernel, globs: list[str], *, present_only: bool = False) -> list[int]:
    """With `present_only`, a case's retired edits are left out where it has another."""
    if len(globs) > MAX_PATTERNS or any(len(glob) > MAX_PATTERN_LENGTH for glob in globs):
        raise InputError(f"Give up to {MAX_PATTERNS} names of {MAX_PATTERN_LENGTH} characters.")
    cases = list(kernel.cases.public().values_list("pk", "name", "state"))
    if present_only:
        present = {name for _, name, state in cases if state != CaseState.RETIRED}
        cases = [c for c in cases if c[2] != CaseState.RETIRED or c[1] not in present]
    titles = kernel.cases.titles()

    def named(text: str) -> list[int]:
        """A tool's own names hold brackets and stars, so an exact match comes first."""
        exact = [pk for pk, name, _ in cases if text in (name, titles[pk])]
        return exact or [
            pk for pk, name, _ in cases if fnmatchcase(name, text) or fnmatchcase(titles[pk], text)
        ]

    ids = []
    for line in globs:
        for text in [line] if named(line) else line.replace(",", " ").split() or [line]:
            if not (found := named(text)):
                example = f' One is called "{excerpt(titles[cases[0][0]], 200)}".' if cases else ""
                raise InputError(f'No case matches "{excerpt(line)}".{example}')
            ids += found
    return ids


# What a change would do to the boards, found by making it and rolling it back.


@transaction.atomic
def _try_out(form: SettingForm, confirmed: str | None) -> Preview:
    """The change is rolled back, unless `confirmed` is the key of just what it has done."""
    kernel = Kernel.objects.lock(form.kernel.name)
    _check_owner(form.user, kernel)
    cases, places = _ranked_cases(kernel), _places(kernel)
    summary = form.apply(kernel)
    changed = Kernel.objects.get(pk=kernel.pk)
    new_cases, new_places = _ranked_cases(changed), _places(changed)
    pairs = [(places.get(pk), new_places.get(pk)) for pk in places | new_places]
    moves = [(old, new) for old, new in pairs if _rank_and_version(old) != _rank_and_version(new)]
    found = Preview(
        summary,
        added=[name for pk, name in new_cases.items() if pk not in cases],
        retired=[name for pk, name in cases.items() if pk not in new_cases],
        moves=sorted(moves, key=_loses, reverse=True),
    )
    transaction.set_rollback(found.key != confirmed)
    return found


def _ranked_cases(kernel: Kernel) -> dict[int, str]:
    return kernel.cases.filter(state=CaseState.RANKED).titles()


def _places(kernel: Kernel) -> dict[int, Place]:
    boards = [board for board, _ in Board.objects.with_entry_counts(kernel)]
    has_timings = len({board.timing for board in boards}) > 1
    return {
        entry.entry_id: Place(
            entry.implementation,
            entry.account,
            f"{board.device.name}, {board.timing}" if has_timings else board.device.name,
            entry.rank,
            entry.submission_id,
            entry.reason,
        )
        for board in boards
        for entry in rank(board).entries
    }


def _rank_and_version(place: Place | None) -> tuple[int | None, int] | None:
    return place and (place.rank, place.submission_id)


def _loses(move: tuple[Place | None, Place | None]) -> bool:
    old, new = move
    return bool(old and old.rank and not (new and new.rank))
