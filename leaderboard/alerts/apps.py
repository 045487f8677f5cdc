from django.apps import AppConfig


class AlertsConfig(AppConfig):
    name = "leaderboard.alerts"
    # Tables, permissions and archives go by the label.
    label = "history"
    verbose_name = "Alerts"
