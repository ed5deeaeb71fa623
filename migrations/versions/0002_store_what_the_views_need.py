"""Store what the views need"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"
#: The views that this format adds.
new_views = (
    *("build", "build_method", "delegation", "execution", "fallback"),
    *("memory_tensor", "module_size", "operator_placement"),
)

#: Each new column's table, name, type and comment. All may be null.
_COLUMNS = (
    ("arena", "peak_bytes", sa.BigInteger(), "The most bytes that are live in it at once."),
    ("arena", "peak_instruction", sa.BigInteger(), "The first instruction at which they are."),
    ("byte_range", "owner_name", sa.Text(), "The row of module_size that counts it."),
    ("byte_range", "owner_kind", sa.Text(), "That row's kind: module, shared or other."),
    ("comparison", "headline", sa.Text(), "The first line of `etdb accuracy`."),
    (
        "node_result",
        "blame",
        sa.Text(),
        "cause, suspect (in the region where a difference arises) or drift.",
    ),
    (
        "event",
        "part_kind",
        sa.Text(),
        "With a part_name: unattributed (a delegate's time) or other.",
    ),
    (
        "instruction",
        "live_bytes",
        sa.BigInteger(),
        "The planned bytes that are live during it, in all arenas.",
    ),
    (
        "program_tensor",
        "graph_name",
        sa.Text(),
        "A planned tensor's operator, input or buffer, if known.",
    ),
    (
        "program_tensor",
        "graph_module",
        sa.Text(),
        "The path of its module, likewise; empty for the model itself.",
    ),
    (
        "program_tensor",
        "is_at_peak",
        sa.Boolean(),
        "Whether a planned tensor is live at the method's first peak.",
    ),
)


def upgrade() -> None:
    for table, name, kind, comment in _COLUMNS:
        op.add_column(table, sa.Column(name, kind, comment=comment))
    op.create_table(
        "rejected_operator",
        sa.Column("operator_id", sa.Integer, nullable=False, comment="The operator."),
        sa.Column(
            "reason",
            sa.Text,
            comment="Their reasons; null at the final stage, which renames nodes.",
        ),
        sa.Column(
            "is_certain",
            sa.Boolean,
            nullable=False,
            comment="False if one may be about a namesake in another method or branch.",
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"],
            ["operator.id"],
            name="fk_rejected_operator_operator_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("operator_id", name="pk_rejected_operator"),
        comment="An operator of a linked stage that is not known to be delegated, and that rejections name.",
        sqlite_with_rowid=False,
    )
    # Format 0001 has a part's kind only in its name.
    op.execute(
        "UPDATE event SET part_kind = CASE WHEN part_name LIKE '(% unattributed)' "
        "THEN 'unattributed' ELSE 'other' END WHERE part_name IS NOT NULL"
    )
