from leaderboard import background
from leaderboard.site.celery import app


@app.task(name="zoo.run_upload_chores")
def run_upload_chores() -> None:
    background.run_chores(after_upload_only=True)
