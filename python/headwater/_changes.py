"""A table's changes, commit by commit."""

from collections.abc import Iterator
from time import sleep

from ._native import Answer, Changes
from ._result import Result

_POLL_INTERVAL = 0.2


class Change(Result):
    """The rows of a commit: the table's columns, `_change`, `_snapshot_id` and `_commit_time`."""

    def __init__(self, answer: Answer, owner: object, snapshot_id: int) -> None:
        super().__init__(answer, owner)
        #: The id of the commit's snapshot.
        self.snapshot_id = snapshot_id


def commits(feed: Changes, owner: object, follows: bool) -> Iterator[Change]:
    while True:
        end = feed.latest()
        while commit := feed.next(end):
            snapshot_id, answer = commit
            if len(answer):
                yield Change(answer, owner, snapshot_id)
            # The caller has asked for the next one, so it is done with this.
            feed.save()
        if not follows:
            return
        sleep(_POLL_INTERVAL)
