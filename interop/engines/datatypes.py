"""Column types, parsed from the SQL in which tests write them."""

import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DataType:
    """A type such as `DECIMAL(10, 2)`, whose root is `DECIMAL`, or `ROW<a INT>`."""

    sql: str
    root: str
    children: tuple["DataType", ...] = ()
    field_names: tuple[str, ...] = ()

    def as_paimon_json(self) -> Any:
        """The type as a schema file spells it, without field ids."""
        children = [child.as_paimon_json() for child in self.children]
        match self.root:
            case "ARRAY":
                return {"type": "ARRAY", "element": children[0]}
            case "MAP":
                return {"type": "MAP", "key": children[0], "value": children[1]}
            case "ROW":
                fields = zip(self.field_names, children, strict=True)
                return {"type": "ROW", "fields": [{"name": n, "type": t} for n, t in fields]}
        return self.sql


def parse_type(sql: str) -> DataType:
    root = re.split(r"[ (<]", sql)[0]
    if "<" not in sql:
        return DataType(sql, root)
    parts = _split_at_outer_commas(sql[sql.index("<") + 1 : sql.rindex(">")])
    if root != "ROW":
        return DataType(sql, root, tuple(map(parse_type, parts)))
    names, types = zip(*(part.split(" ", 1) for part in parts), strict=True)
    return DataType(sql, root, tuple(map(parse_type, types)), names)


def _split_at_outer_commas(text: str) -> list[str]:
    parts, depth = [""], 0
    for character in text:
        depth += (character in "(<") - (character in ")>")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]
