"""Reading back what was uploaded."""

import json
import zlib

from leaderboard.ingest.overrides import Overrides, apply_overrides
from leaderboard.models import Document
from zoo import documents, results
from zoo.text import decode


def document_text(document: Document) -> str:
    return decode(zlib.decompress(document.compressed))


def submission_in(document: Document) -> results.Submission:
    """With what the upload's query supplied."""
    content = json.loads(document_text(document))
    return documents.from_document(apply_overrides(content, Overrides(**document.query)))


def read_submission(submission_id: int) -> results.Submission:
    return submission_in(Document.objects.get(pk=submission_id))
