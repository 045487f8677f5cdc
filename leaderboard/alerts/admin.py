from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from leaderboard.alerts import webhooks
from leaderboard.alerts.models import Delivery, Webhook


@admin.register(Webhook)
class WebhookAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["url", "active"]
    actions = ["send_test"]

    @admin.action(description="Send a test post", permissions=["change"])
    def send_test(self, request: HttpRequest, chosen: QuerySet[Webhook]) -> None:
        for webhook in chosen:
            error = webhooks.post(webhook, {"event": "test"})
            level = messages.ERROR if error else messages.SUCCESS
            self.message_user(request, f"{webhook}: {error or 'delivered'}", level)


@admin.register(Delivery)
class DeliveryAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = readonly_fields = (
        "alert",
        "webhook",
        "attempts",
        "delivered_at",
        "due_at",
        "error",
    )
    actions = ["send_again"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    @admin.action(description="Send again", permissions=["change"])
    def send_again(self, request: HttpRequest, chosen: QuerySet[Delivery]) -> None:
        count = chosen.update(due_at=timezone.now(), attempts=0)
        self.message_user(request, f"Queued: {count}.")
