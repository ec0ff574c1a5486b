"""The kinds of table that each statement is tried on."""

from dataclasses import dataclass

_VECTORS = "deletion-vectors.enabled=true"
_REALTIME = "realtime.enabled=true"
_PARTIAL = "merge-engine=partial-update partial-update.remove-record-on-delete=true"
_SUMS = "merge-engine=aggregation fields.n.aggregate-function=sum"


@dataclass(frozen=True)
class Kind:
    # What its tables have or take: `key`, `partitions`, `edits` for UPDATE and DELETE, and `plain`
    # if a row is stored as it is inserted.
    traits: str
    options: str = ""

    def has(self, traits: str) -> bool:
        return set(traits.split()) <= set(self.traits.split())

    @property
    def layout(self) -> str:
        """What follows the columns in headwater's CREATE TABLE."""
        pairs = (option.split("=") for option in self.options.split())
        options = ", ".join(f"'{key}' = '{value}'" for key, value in pairs)
        return " PARTITIONED BY (p)" * self.has("partitions") + f" WITH ({options})" * bool(options)


KINDS = {
    "default": Kind("key edits plain"),
    "fixed": Kind("key edits plain partitions", "bucket=2"),
    "dynamic": Kind("key edits plain partitions", "bucket=-1 dynamic-bucket.target-row-num=5"),
    "vectors": Kind("key edits plain partitions", f"bucket=2 {_VECTORS}"),
    "indexed": Kind("key edits plain", f"bucket=1 {_VECTORS} pk-btree.index.columns=n"),
    "input-changelog": Kind("key edits plain", "bucket=1 changelog-producer=input"),
    "lookup-changelog": Kind("key edits plain partitions", "bucket=1 changelog-producer=lookup"),
    "sequence": Kind("key edits", "bucket=1 sequence.field=rev"),
    "partial-update": Kind("key edits partitions", f"bucket=1 {_PARTIAL}"),
    "aggregation": Kind("key partitions", f"bucket=1 {_SUMS}"),
    "first-row": Kind("key", "bucket=2 merge-engine=first-row"),
    "realtime": Kind("key edits plain partitions", f"bucket=2 {_REALTIME}"),
    "realtime-vectors": Kind("key edits plain", f"bucket=1 {_VECTORS} {_REALTIME}"),
    "append": Kind("edits plain partitions"),
    "append-vectors": Kind("edits plain", _VECTORS),
    "append-buckets": Kind("edits plain", "bucket=2 bucket-key=id"),
    "append-realtime": Kind("edits plain partitions", _REALTIME),
}
