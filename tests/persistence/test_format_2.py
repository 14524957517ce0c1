"""The tags and field names of format 2 are pinned, so that a rename in the code cannot change them.

After an intended change of the format, run this file as a script to rewrite the expected list.
"""

from pathlib import Path

from bagboost.persistence.format_table import EstimatorTable
from bagboost.persistence.tables import TABLES

EXPECTED_PATH = Path(__file__).with_name("format_2.txt")


def describe_fields(fields):
    """Return the sorted names in the file, with "?" after the optional ones."""
    return " ".join(f"{name}?" if fields[name].is_optional else name for name in sorted(fields))


def describe_format():
    lines = []
    for table in sorted(TABLES, key=lambda table: table.tag):
        if isinstance(table, EstimatorTable):
            lines.append(f"{table.tag} parameters: {describe_fields(table.parameters)}")
        else:
            for name, array_table in table.structured_arrays.items():
                lines.append(f"{table.tag}.{name} dtype: {array_table.stored_dtype.descr}")
        lines.append(f"{table.tag} fields: {describe_fields(table.fields)}")
    return lines


def test_tags_and_field_names_are_unchanged():
    assert describe_format() == EXPECTED_PATH.read_text().splitlines()


if __name__ == "__main__":
    EXPECTED_PATH.write_text("\n".join(describe_format()) + "\n")
