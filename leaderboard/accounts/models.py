from django.db import models


class LoginCount(models.Model):
    """Recent wrong passwords, kept in the database so that all workers and servers count as one."""

    # A digest, as people type their password into the name's field too.
    key = models.CharField(max_length=64, unique=True)
    started_at = models.DateTimeField(db_index=True)
    failures = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.failures} since {self.started_at:%H:%M}"
