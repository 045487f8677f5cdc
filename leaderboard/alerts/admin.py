from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from leaderboard.alerts import alerts, webhooks
from leaderboard.alerts.models import Delivery, Webhook
from leaderboard.models import Kernel


@admin.register(Webhook)
class WebhookAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["__str__", "sends", "kernels", "active"]
    fields = ["url", "kernels", "active", "secret", "always_json"]
    actions = ["send_test"]

    def sends(self, webhook: Webhook) -> str:
        return f"{webhook.service} messages" if webhook.service else "signed JSON"

    def save_model(self, request: HttpRequest, obj: Webhook, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        kernels, warnings = list(Kernel.objects.public()), []
        for glob in obj.globs:
            if not any(map(Webhook(kernels=glob).wants, kernels)):
                warnings.append(f'No kernel matches "{glob}" yet.')
        if not settings.ZOO_PUBLIC_URL:
            warnings.append("Set ZOO_PUBLIC_URL, or the links in its posts are only paths.")
        for warning in warnings:
            self.message_user(request, warning, messages.WARNING)

    @admin.action(description="Send a test post", permissions=["change"])
    def send_test(self, request: HttpRequest, chosen: QuerySet[Webhook]) -> None:
        for webhook in chosen:
            error = webhooks.send_test(webhook)
            level = messages.ERROR if error else messages.SUCCESS
            self.message_user(request, f"{webhook}: {error or 'delivered'}", level)


@admin.register(Delivery)
class DeliveryAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["subject", "to", "error", "delivered_at", "attempts", "due_at"]
    fields = readonly_fields = ("subject", "webhook", "error", "delivered_at", "attempts", "due_at")
    list_select_related = ["webhook"]
    actions = ["send_again"]

    @admin.display(ordering="webhook")
    def to(self, delivery: Delivery) -> str:
        """The field's own column never wraps, and would push the error off a narrow screen."""
        return str(delivery.webhook)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    @admin.action(description="Send again", permissions=["change"])
    def send_again(self, request: HttpRequest, chosen: QuerySet[Delivery]) -> None:
        active = chosen.filter(webhook__active=True)
        standing = Q(alert=None) | Q(alert__in=alerts.listed())
        if count := active.filter(standing).update(due_at=timezone.now(), attempts=0):
            self.message_user(request, f"Queued: {count}.")
        inactive = Webhook.objects.filter(deliveries__in=chosen, active=False).distinct()
        reasons = [f"{webhook} is not active" for webhook in inactive]
        gone = (each.subject for each in active.exclude(standing))
        reasons += (f"{subject} was retracted" for subject in dict.fromkeys(gone))
        for reason in reasons:
            self.message_user(request, f"Not sent again: {reason}.", messages.WARNING)
