"""Create the first format"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "blob",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("sha256", sa.Text(), nullable=False, comment="Their hash."),
        sa.Column(
            "size_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Their size.",
        ),
        sa.Column(
            "path",
            sa.Text(),
            nullable=True,
            comment="The file that holds them, if they are too large to store.",
        ),
        sa.Column(
            "offset_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Where they begin in that file.",
        ),
        sa.Column(
            "content",
            sa.LargeBinary(),
            nullable=True,
            comment="The bytes; null if they are in pieces, or too large to store.",
        ),
        sa.Column(
            "is_in_pieces",
            sa.Boolean(),
            nullable=False,
            comment="True if blob_piece lists them, as it does for a .pte or .ptd.",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_blob")),
        sa.UniqueConstraint("sha256", name=op.f("uq_blob_sha256")),
        comment="Bytes, stored once however many models hold them. Large ones stay in their file.",
    )
    op.create_table(
        "model",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("name", sa.Text(), nullable=False, comment="The name that commands take."),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_model")),
        sa.UniqueConstraint("name", name=op.f("uq_model_name")),
        comment="One exported build. Its record, program, bundle and runs all attach to it.",
    )
    op.create_table(
        "operator_text",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("sha256", sa.Text(), nullable=False, comment="The hash of the other columns."),
        sa.Column(
            "arguments", sa.Text(), nullable=False, comment="All its arguments, as a JSON object."
        ),
        sa.Column(
            "torch_fn",
            sa.Text(),
            nullable=True,
            comment="The call in the source that it was made from, as torch numbers them.",
        ),
        sa.Column(
            "ancestors",
            sa.Text(),
            nullable=True,
            comment="The nodes that it was made from, nearest first: name:op, spaced.",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_operator_text")),
        sa.UniqueConstraint("sha256", name=op.f("uq_operator_text_sha256")),
        comment="What is long about an exported operator. Stages and models share these rows.",
    )
    op.create_table(
        "piece",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("sha256", sa.Text(), nullable=False, comment="The hash of its bytes."),
        sa.Column("content", sa.LargeBinary(), nullable=True, comment="The bytes."),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_piece")),
        sa.UniqueConstraint("sha256", name=op.f("uq_piece_sha256")),
        comment="A stretch of a .pte or .ptd, stored once however many builds hold it.",
    )
    op.create_table(
        "source",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("sha256", sa.Text(), nullable=False, comment="The hash of the stack trace."),
        sa.Column(
            "file",
            sa.Text(),
            nullable=True,
            comment="The innermost file that is the model's own, not torch's.",
        ),
        sa.Column(
            "line",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The line in that file.",
        ),
        sa.Column(
            "function_name", sa.Text(), nullable=True, comment="The function around that line."
        ),
        sa.Column("code", sa.Text(), nullable=True, comment="The text of that line."),
        sa.Column(
            "stack_trace",
            sa.Text(),
            nullable=False,
            comment="The whole trace, outermost call first.",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_source")),
        sa.UniqueConstraint("sha256", name=op.f("uq_source_sha256")),
        comment="A place in the model's Python source. Models share these rows.",
    )
    op.create_table(
        "blob_piece",
        sa.Column("blob_id", sa.Integer(), nullable=False, comment="The blob."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the blob.",
        ),
        sa.Column("piece_id", sa.Integer(), nullable=False, comment="The piece."),
        sa.ForeignKeyConstraint(
            ["blob_id"], ["blob.id"], name=op.f("fk_blob_piece_blob_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["piece_id"], ["piece.id"], name=op.f("fk_blob_piece_piece_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("blob_id", "position", name=op.f("pk_blob_piece")),
        comment="A piece of a blob.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("blob_piece", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_blob_piece_piece_id"), ["piece_id"], unique=False)

    op.create_table(
        "run",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("model_id", sa.Integer(), nullable=False, comment="The model."),
        sa.Column(
            "name", sa.Text(), nullable=False, comment="The name that commands take after the @."
        ),
        sa.Column(
            "sha256",
            sa.Text(),
            nullable=False,
            comment="The hash of the recording, which identifies the run within its model.",
        ),
        sa.Column(
            "is_estimated",
            sa.Boolean(),
            nullable=True,
            comment="True if its times are a compiler's estimate, not measured.",
        ),
        sa.Column(
            "time_unit",
            sa.Text(),
            nullable=False,
            comment="The unit of its ticks: ns, us, ms, s or cycles.",
        ),
        sa.Column(
            "time_unit_is_assumed",
            sa.Boolean(),
            nullable=False,
            comment="True unless the user gave the unit; no dump records it.",
        ),
        sa.Column(
            "clock_hz",
            sa.Double(),
            nullable=True,
            comment="The rate at which its cycles were counted, if the user gave it.",
        ),
        sa.ForeignKeyConstraint(
            ["model_id"], ["model.id"], name=op.f("fk_run_model_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_run")),
        sa.UniqueConstraint("model_id", "name", name=op.f("uq_run_model_id_name")),
        comment="One recording of a model.",
    )
    op.create_table(
        "artifact",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column(
            "model_id", sa.Integer(), nullable=False, comment="The model that it was loaded into."
        ),
        sa.Column(
            "run_id",
            sa.Integer(),
            nullable=True,
            comment="The run that it holds, if it is a recording.",
        ),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="What it is, such as etrecord, pte, bundle or etdump.",
        ),
        sa.Column(
            "path", sa.Text(), nullable=True, comment="Where it was; null if it came from memory."
        ),
        sa.Column("sha256", sa.Text(), nullable=False, comment="The hash of its bytes."),
        sa.Column(
            "size_bytes", sa.BigInteger(), autoincrement=False, nullable=False, comment="Its size."
        ),
        sa.Column(
            "loaded_at",
            sa.Text(),
            nullable=False,
            comment="When it was first loaded, in UTC, as ISO 8601.",
        ),
        sa.ForeignKeyConstraint(
            ["model_id"], ["model.id"], name=op.f("fk_artifact_model_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_artifact_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_artifact")),
        sa.UniqueConstraint("model_id", "sha256", name=op.f("uq_artifact_model_id_sha256")),
        comment="A file, or bytes, that was loaded.",
    )
    with op.batch_alter_table("artifact", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_artifact_run_id"),
            ["run_id"],
            unique=False,
            sqlite_where=sa.text("run_id IS NOT NULL"),
        )

    op.create_table(
        "comparison",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("run_id", sa.Integer(), nullable=False, comment="The target."),
        sa.Column(
            "reference_run_id",
            sa.Integer(),
            nullable=True,
            comment="The reference; null for the exported graph.",
        ),
        sa.Column("match_rule", sa.Text(), nullable=False, comment="auto, exact or fuzzy."),
        sa.Column(
            "mapping_yaml",
            sa.Text(),
            nullable=True,
            comment="The text of the layer mapping, if there was one.",
        ),
        sa.Column(
            "rtol",
            sa.Double(),
            nullable=True,
            comment="The relative tolerance; null if it went by dtype.",
        ),
        sa.Column(
            "atol",
            sa.Double(),
            nullable=True,
            comment="The absolute tolerance; null if it went by dtype.",
        ),
        sa.Column(
            "saved_at", sa.Text(), nullable=False, comment="When it was saved, in UTC, as ISO 8601."
        ),
        sa.ForeignKeyConstraint(
            ["reference_run_id"],
            ["run.id"],
            name=op.f("fk_comparison_reference_run_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_comparison_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_comparison")),
        comment="One run's numbers compared with another's. It is removed with either.",
    )
    with op.batch_alter_table("comparison", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_comparison_reference_run_id"),
            ["reference_run_id"],
            unique=False,
            sqlite_where=sa.text("reference_run_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_comparison_run_id"), ["run_id"], unique=False)

    op.create_table(
        "tag",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("model_id", sa.Integer(), nullable=False, comment="The model."),
        sa.Column(
            "run_id",
            sa.Integer(),
            nullable=True,
            comment="The run; null if the label is the model's.",
        ),
        sa.Column("name", sa.Text(), nullable=False, comment="Such as commit or device."),
        sa.Column("tag_value", sa.Text(), nullable=False, comment="What it is set to."),
        sa.ForeignKeyConstraint(
            ["model_id"], ["model.id"], name=op.f("fk_tag_model_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_tag_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tag")),
        comment="A label of a model or of one of its runs.",
    )
    with op.batch_alter_table("tag", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_tag_model_id"), ["model_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_tag_run_id"),
            ["run_id"],
            unique=False,
            sqlite_where=sa.text("run_id IS NOT NULL"),
        )

    op.create_table(
        "data_file",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("artifact_id", sa.Integer(), nullable=False, comment="The file."),
        sa.Column("blob_id", sa.Integer(), nullable=True, comment="Its bytes."),
        sa.ForeignKeyConstraint(
            ["artifact_id"],
            ["artifact.id"],
            name=op.f("fk_data_file_artifact_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["blob_id"], ["blob.id"], name=op.f("fk_data_file_blob_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_data_file")),
        comment="A .ptd, which holds weights outside the program.",
    )
    with op.batch_alter_table("data_file", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_data_file_artifact_id"), ["artifact_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_data_file_blob_id"),
            ["blob_id"],
            unique=False,
            sqlite_where=sa.text("blob_id IS NOT NULL"),
        )

    op.create_table(
        "program",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("model_id", sa.Integer(), nullable=False, comment="The model."),
        sa.Column(
            "artifact_id", sa.Integer(), nullable=False, comment="The file that it was read from."
        ),
        sa.Column("blob_id", sa.Integer(), nullable=True, comment="Its bytes."),
        sa.ForeignKeyConstraint(
            ["artifact_id"],
            ["artifact.id"],
            name=op.f("fk_program_artifact_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["blob_id"], ["blob.id"], name=op.f("fk_program_blob_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["model_id"], ["model.id"], name=op.f("fk_program_model_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_program")),
        sa.UniqueConstraint("model_id", name=op.f("uq_program_model_id")),
        comment="A model's .pte, loaded alone or inside a bundle.",
    )
    with op.batch_alter_table("program", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_program_artifact_id"), ["artifact_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_program_blob_id"),
            ["blob_id"],
            unique=False,
            sqlite_where=sa.text("blob_id IS NOT NULL"),
        )

    op.create_table(
        "rejection",
        sa.Column("artifact_id", sa.Integer(), nullable=False, comment="The log."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the log, less repeats.",
        ),
        sa.Column(
            "table_position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The log's table that lists it; null for a lone line.",
        ),
        sa.Column(
            "node_name",
            sa.Text(),
            nullable=False,
            comment="The node's name, such as aten_add_tensor_1.",
        ),
        sa.Column("reason", sa.Text(), nullable=False, comment="The partitioner's words."),
        sa.ForeignKeyConstraint(
            ["artifact_id"],
            ["artifact.id"],
            name=op.f("fk_rejection_artifact_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("artifact_id", "position", name=op.f("pk_rejection")),
        comment="A partitioner turning a node down. Its log names no method, and the node may be taken later.",
        sqlite_with_rowid=False,
    )
    op.create_table(
        "byte_range",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column(
            "program_id", sa.Integer(), nullable=True, comment="The program; null in a .ptd."
        ),
        sa.Column(
            "data_file_id", sa.Integer(), nullable=True, comment="The .ptd; null in a program."
        ),
        sa.Column(
            "offset_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Where it begins in the program or the .ptd.",
        ),
        sa.Column(
            "size_bytes", sa.BigInteger(), autoincrement=False, nullable=False, comment="Its size."
        ),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="header, tables, constants, initial values, delegate, named data, padding or unreferenced.",
        ),
        sa.Column(
            "part",
            sa.Text(),
            nullable=True,
            comment="Which part of a delegate's blob it is, such as graph or weights.",
        ),
        sa.ForeignKeyConstraint(
            ["data_file_id"],
            ["data_file.id"],
            name=op.f("fk_byte_range_data_file_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["program_id"],
            ["program.id"],
            name=op.f("fk_byte_range_program_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_byte_range")),
        comment="A stretch of a .pte or .ptd. A file's ranges cover it exactly, and do not overlap.",
    )
    with op.batch_alter_table("byte_range", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_byte_range_data_file_id"),
            ["data_file_id"],
            unique=False,
            sqlite_where=sa.text("data_file_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_byte_range_program_id"),
            ["program_id"],
            unique=False,
            sqlite_where=sa.text("program_id IS NOT NULL"),
        )

    op.create_table(
        "method",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("model_id", sa.Integer(), nullable=False, comment="The model."),
        sa.Column("name", sa.Text(), nullable=False, comment="Its name."),
        sa.Column(
            "name_is_assumed",
            sa.Boolean(),
            nullable=False,
            comment="True while no file names it, and it is only taken to be forward.",
        ),
        sa.Column(
            "program_id",
            sa.Integer(),
            nullable=True,
            comment="The stored program, if that holds this method.",
        ),
        sa.ForeignKeyConstraint(
            ["model_id"], ["model.id"], name=op.f("fk_method_model_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["program_id"], ["program.id"], name=op.f("fk_method_program_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_method")),
        sa.UniqueConstraint("model_id", "name", name=op.f("uq_method_model_id_name")),
        comment="An entry point of a model, such as forward or decode.",
    )
    with op.batch_alter_table("method", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_method_program_id"),
            ["program_id"],
            unique=False,
            sqlite_where=sa.text("program_id IS NOT NULL"),
        )

    op.create_table(
        "named_data",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("data_file_id", sa.Integer(), nullable=False, comment="The .ptd."),
        sa.Column(
            "name",
            sa.Text(),
            nullable=False,
            comment="A weight's qualified name, or a backend's key.",
        ),
        sa.Column(
            "offset_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Where it begins in the file.",
        ),
        sa.Column(
            "size_bytes", sa.BigInteger(), autoincrement=False, nullable=False, comment="Its size."
        ),
        sa.Column(
            "dtype",
            sa.Text(),
            nullable=True,
            comment="Its type, if the file says that it is a tensor.",
        ),
        sa.Column("shape", sa.Text(), nullable=True, comment="Its sizes as a JSON list, likewise."),
        sa.ForeignKeyConstraint(
            ["data_file_id"],
            ["data_file.id"],
            name=op.f("fk_named_data_data_file_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_named_data")),
        comment="An entry of a .ptd. Several may share their bytes.",
    )
    with op.batch_alter_table("named_data", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_named_data_data_file_id"), ["data_file_id"], unique=False
        )

    op.create_table(
        "arena",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("program_id", sa.Integer(), nullable=False, comment="The program."),
        sa.Column("method_id", sa.Integer(), nullable=False, comment="The method."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its memory id, from 1.",
        ),
        sa.Column(
            "size_bytes", sa.BigInteger(), autoincrement=False, nullable=False, comment="Its size."
        ),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_arena_method_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["program_id"], ["program.id"], name=op.f("fk_arena_program_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_arena")),
        comment="A block of memory that the application gives a method, and in which the plan places tensors.",
    )
    with op.batch_alter_table("arena", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_arena_method_id"), ["method_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_arena_program_id"), ["program_id"], unique=False)

    op.create_table(
        "artifact_part",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("artifact_id", sa.Integer(), nullable=False, comment="The file."),
        sa.Column(
            "kind", sa.Text(), nullable=False, comment="program, tests, cases, maps, graph or data."
        ),
        sa.Column("method_id", sa.Integer(), nullable=True, comment="The method, for a graph."),
        sa.Column(
            "name",
            sa.Text(),
            nullable=True,
            comment="The stage of a graph; the first name in a file of data.",
        ),
        sa.Column(
            "outline_sha256",
            sa.Text(),
            nullable=False,
            comment="A hash of the instructions or operators alone.",
        ),
        sa.Column(
            "content_sha256",
            sa.Text(),
            nullable=False,
            comment="A hash that takes in the weights too.",
        ),
        sa.Column(
            "is_stored",
            sa.Boolean(),
            nullable=False,
            comment="True for the one file whose rows fill the place.",
        ),
        sa.ForeignKeyConstraint(
            ["artifact_id"],
            ["artifact.id"],
            name=op.f("fk_artifact_part_artifact_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"],
            ["method.id"],
            name=op.f("fk_artifact_part_method_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_artifact_part")),
        comment="A place in its model that a file fills. Files that fill the same place must agree.",
    )
    with op.batch_alter_table("artifact_part", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_artifact_part_artifact_id"), ["artifact_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_artifact_part_method_id"),
            ["method_id"],
            unique=False,
            sqlite_where=sa.text("method_id IS NOT NULL"),
        )

    op.create_table(
        "attachment",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("artifact_id", sa.Integer(), nullable=False, comment="The bundle."),
        sa.Column(
            "method_id",
            sa.Integer(),
            nullable=True,
            comment="The method; null for the program's own.",
        ),
        sa.Column("name", sa.Text(), nullable=False, comment="Its key."),
        sa.Column("kind", sa.Text(), nullable=False, comment="bytes, int, double, bool or string."),
        sa.Column("literal", sa.Text(), nullable=False, comment="Its value as text; bytes as hex."),
        sa.ForeignKeyConstraint(
            ["artifact_id"],
            ["artifact.id"],
            name=op.f("fk_attachment_artifact_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_attachment_method_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_attachment")),
        comment="A note that a bundled program carries, for itself or for one method.",
    )
    with op.batch_alter_table("attachment", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_attachment_artifact_id"), ["artifact_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_attachment_method_id"),
            ["method_id"],
            unique=False,
            sqlite_where=sa.text("method_id IS NOT NULL"),
        )

    op.create_table(
        "mapped_instruction",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("artifact_id", sa.Integer(), nullable=False, comment="The record."),
        sa.Column("method_id", sa.Integer(), nullable=False, comment="The method."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The instruction's id.",
        ),
        sa.Column("backend", sa.Text(), nullable=True, comment="The backend, for a delegate call."),
        sa.Column(
            "output_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="A delegate call's outputs, from ExecuTorch 1.0 on.",
        ),
        sa.ForeignKeyConstraint(
            ["artifact_id"],
            ["artifact.id"],
            name=op.f("fk_mapped_instruction_artifact_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"],
            ["method.id"],
            name=op.f("fk_mapped_instruction_method_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_mapped_instruction")),
        comment="An instruction as an ETRecord's maps describe it. Prefer instruction, which uses all files.",
    )
    with op.batch_alter_table("mapped_instruction", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_mapped_instruction_artifact_id"), ["artifact_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_mapped_instruction_method_id"), ["method_id"], unique=False
        )

    op.create_table(
        "pattern",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("run_id", sa.Integer(), nullable=False, comment="The run."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the run, by first appearance.",
        ),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="execute, or load for the loading of a method.",
        ),
        sa.Column(
            "stated_method",
            sa.Text(),
            nullable=True,
            comment="The method that the user said it was.",
        ),
        sa.Column(
            "method_id",
            sa.Integer(),
            nullable=True,
            comment="The method that it matches, if exactly one does.",
        ),
        sa.Column(
            "method_name",
            sa.Text(),
            nullable=False,
            comment="That method's name, or else a description in parentheses.",
        ),
        sa.Column("note", sa.Text(), nullable=True, comment="Why it has no method."),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_pattern_method_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_pattern_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_pattern")),
        comment="The iterations of a run that executed the same code. A dump never names their method.",
    )
    with op.batch_alter_table("pattern", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_pattern_method_id"),
            ["method_id"],
            unique=False,
            sqlite_where=sa.text("method_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_pattern_run_id"), ["run_id"], unique=False)

    op.create_table(
        "program_tensor",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("program_id", sa.Integer(), nullable=False, comment="The program."),
        sa.Column("method_id", sa.Integer(), nullable=False, comment="The method."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its index in that table.",
        ),
        sa.Column("dtype", sa.Text(), nullable=False, comment="Such as float32."),
        sa.Column(
            "shape",
            sa.Text(),
            nullable=False,
            comment="Its sizes as a JSON list; their upper bounds if it is dynamic.",
        ),
        sa.Column(
            "is_dynamic",
            sa.Boolean(),
            nullable=False,
            comment="True if its sizes can change between calls.",
        ),
        sa.Column(
            "qualified_name",
            sa.Text(),
            nullable=True,
            comment="Its name in the state dict, if the program keeps it.",
        ),
        sa.Column(
            "is_external",
            sa.Boolean(),
            nullable=False,
            comment="True if its bytes are in a .ptd, under that name.",
        ),
        sa.Column(
            "input_position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Its place among the method's inputs, if it is one.",
        ),
        sa.Column(
            "output_position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Its place among the method's outputs, if it is one.",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"],
            ["method.id"],
            name=op.f("fk_program_tensor_method_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["program_id"],
            ["program.id"],
            name=op.f("fk_program_tensor_program_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_program_tensor")),
        comment="A tensor in a method's table of values.",
    )
    with op.batch_alter_table("program_tensor", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_program_tensor_method_id"), ["method_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_program_tensor_program_id"), ["program_id"], unique=False
        )

    op.create_table(
        "signature",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("program_id", sa.Integer(), nullable=False, comment="The program."),
        sa.Column("method_id", sa.Integer(), nullable=False, comment="The method."),
        sa.Column("kind", sa.Text(), nullable=False, comment="input or output."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place among the inputs or the outputs.",
        ),
        sa.Column(
            "dtype",
            sa.Text(),
            nullable=False,
            comment="Such as float32; for what is not a tensor int, float, bool, str, none or list.",
        ),
        sa.Column(
            "shape",
            sa.Text(),
            nullable=True,
            comment="A tensor's sizes as a JSON list; their upper bounds if dynamic.",
        ),
        sa.Column(
            "is_dynamic",
            sa.Boolean(),
            nullable=False,
            comment="True if its sizes can change between calls.",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_signature_method_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["program_id"], ["program.id"], name=op.f("fk_signature_program_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_signature")),
        comment="An input or output of one of a program's methods.",
    )
    with op.batch_alter_table("signature", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_signature_method_id"), ["method_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_signature_program_id"), ["program_id"], unique=False)

    op.create_table(
        "test_case",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column(
            "artifact_id",
            sa.Integer(),
            nullable=False,
            comment="The bundle, the record, or the profile of `etdb run`.",
        ),
        sa.Column(
            "origin",
            sa.Text(),
            nullable=False,
            comment="bundle; from a record, record or example; from `etdb run`, given or seeded.",
        ),
        sa.Column("method_id", sa.Integer(), nullable=False, comment="The method that it tests."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the method's suite.",
        ),
        sa.ForeignKeyConstraint(
            ["artifact_id"],
            ["artifact.id"],
            name=op.f("fk_test_case_artifact_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_test_case_method_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_test_case")),
        comment="One set of a method's inputs, of its expected outputs, or of both.",
    )
    with op.batch_alter_table("test_case", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_test_case_artifact_id"), ["artifact_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_test_case_method_id"), ["method_id"], unique=False)

    op.create_table(
        "iteration",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("run_id", sa.Integer(), nullable=False, comment="The run."),
        sa.Column(
            "pattern_id",
            sa.Integer(),
            nullable=True,
            comment="Its kind and method; null if it is not timed.",
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the run.",
        ),
        sa.Column(
            "start_ticks",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="When it began, on the device's clock.",
        ),
        sa.Column(
            "step",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The step, in an msprobe dump or a capture.",
        ),
        sa.Column(
            "rank",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The process's rank, if an msprobe dump gives one.",
        ),
        sa.Column(
            "bundled_input",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The test case that it ran, if the dump says.",
        ),
        sa.ForeignKeyConstraint(
            ["pattern_id"], ["pattern.id"], name=op.f("fk_iteration_pattern_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_iteration_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_iteration")),
        comment="One execution or one load of a method within a run; or one step of one rank.",
    )
    with op.batch_alter_table("iteration", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_iteration_pattern_id"),
            ["pattern_id"],
            unique=False,
            sqlite_where=sa.text("pattern_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_iteration_run_id"), ["run_id"], unique=False)

    op.create_table(
        "mapped_handle",
        sa.Column(
            "mapped_instruction_id", sa.Integer(), nullable=False, comment="The instruction."
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the instruction's lists.",
        ),
        sa.Column(
            "backend_event",
            sa.Text(),
            nullable=True,
            comment="The backend's event; null in the list of all its nodes.",
        ),
        sa.Column(
            "debug_handle",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The handle.",
        ),
        sa.ForeignKeyConstraint(
            ["mapped_instruction_id"],
            ["mapped_instruction.id"],
            name=op.f("fk_mapped_handle_mapped_instruction_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("mapped_instruction_id", "position", name=op.f("pk_mapped_handle")),
        comment="A debug handle that an ETRecord lists for an instruction, or for one of a backend's events.",
        sqlite_with_rowid=False,
    )
    op.create_table(
        "planned_tensor",
        sa.Column("arena_id", sa.Integer(), nullable=False, comment="The arena."),
        sa.Column("program_tensor_id", sa.Integer(), nullable=False, comment="The tensor."),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="input, output, state (kept between calls) or intermediate.",
        ),
        sa.Column(
            "offset_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Where it begins in the arena.",
        ),
        sa.Column(
            "size_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Its size, at the upper bound of its shape; null if unknown.",
        ),
        sa.Column(
            "first_instruction",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The first instruction during which it is live.",
        ),
        sa.Column(
            "last_instruction",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The last.",
        ),
        sa.ForeignKeyConstraint(
            ["arena_id"], ["arena.id"], name=op.f("fk_planned_tensor_arena_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["program_tensor_id"],
            ["program_tensor.id"],
            name=op.f("fk_planned_tensor_program_tensor_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("arena_id", "program_tensor_id", name=op.f("pk_planned_tensor")),
        comment="A tensor's place in an arena. A view has no row: it prolongs the life of what it shows.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("planned_tensor", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_planned_tensor_program_tensor_id"), ["program_tensor_id"], unique=False
        )

    op.create_table(
        "test_result",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("run_id", sa.Integer(), nullable=False, comment="The run."),
        sa.Column("test_case_id", sa.Integer(), nullable=False, comment="The test case."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The output's place among the method's.",
        ),
        sa.Column("verdict", sa.Text(), nullable=False, comment="passed, failed or not checked."),
        sa.Column(
            "mismatch_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The elements that are beyond the tolerance.",
        ),
        sa.Column(
            "max_abs_err",
            sa.Double(),
            nullable=True,
            comment="The largest difference from the expected element.",
        ),
        sa.Column(
            "max_relative_err",
            sa.Double(),
            nullable=True,
            comment="The largest such difference, relative to that element.",
        ),
        sa.Column("rtol", sa.Double(), nullable=True, comment="The relative tolerance."),
        sa.Column("atol", sa.Double(), nullable=True, comment="The absolute tolerance."),
        sa.Column("note", sa.Text(), nullable=True, comment="Why the elements were not compared."),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_test_result_run_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["test_case_id"],
            ["test_case.id"],
            name=op.f("fk_test_result_test_case_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_test_result")),
        comment="The verdict of `etdb run` on one output of one test case.",
    )
    with op.batch_alter_table("test_result", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_test_result_run_id"), ["run_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_test_result_test_case_id"), ["test_case_id"], unique=False
        )

    op.create_table(
        "allocation",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("run_id", sa.Integer(), nullable=False, comment="The run."),
        sa.Column(
            "iteration_id",
            sa.Integer(),
            nullable=True,
            comment="The iteration; null if its block has none.",
        ),
        sa.Column(
            "block_position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its block's place in the dump, counting those with no timings.",
        ),
        sa.Column(
            "block_name", sa.Text(), nullable=False, comment="That block's name, as recorded."
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place among the allocations of its block.",
        ),
        sa.Column(
            "allocator_number",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The allocator's id, as recorded. The runtime counts from 1.",
        ),
        sa.Column(
            "allocator",
            sa.Text(),
            nullable=True,
            comment="The allocator's name, if the block lists it.",
        ),
        sa.Column(
            "size_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="How much was taken.",
        ),
        sa.ForeignKeyConstraint(
            ["iteration_id"],
            ["iteration.id"],
            name=op.f("fk_allocation_iteration_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_allocation_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_allocation")),
        comment="Memory that the runtime took from an allocator.",
    )
    with op.batch_alter_table("allocation", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_allocation_iteration_id"),
            ["iteration_id"],
            unique=False,
            sqlite_where=sa.text("iteration_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_allocation_run_id"), ["run_id"], unique=False)

    op.create_table(
        "iteration_case",
        sa.Column("iteration_id", sa.Integer(), nullable=False, comment="The iteration."),
        sa.Column("test_case_id", sa.Integer(), nullable=False, comment="The test case."),
        sa.Column(
            "basis",
            sa.Text(),
            nullable=False,
            comment="How that is known: bundled index, logged inputs, or etdb run.",
        ),
        sa.ForeignKeyConstraint(
            ["iteration_id"],
            ["iteration.id"],
            name=op.f("fk_iteration_case_iteration_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["test_case_id"],
            ["test_case.id"],
            name=op.f("fk_iteration_case_test_case_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("iteration_id", name=op.f("pk_iteration_case")),
        comment="The test case that an iteration ran.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("iteration_case", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_iteration_case_test_case_id"), ["test_case_id"], unique=False
        )

    op.create_table(
        "stage",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column(
            "artifact_id", sa.Integer(), nullable=False, comment="The file that it was read from."
        ),
        sa.Column(
            "method_id", sa.Integer(), nullable=True, comment="The method; null for recorded calls."
        ),
        sa.Column(
            "iteration_id",
            sa.Integer(),
            nullable=True,
            comment="The iteration, for recorded calls.",
        ),
        sa.Column(
            "name",
            sa.Text(),
            nullable=False,
            comment="aten, quantized, edge, lowered, final, or a name that the user gave; for recorded calls, such as step0/rank0.",
        ),
        sa.Column(
            "is_linked",
            sa.Boolean(),
            nullable=False,
            comment="True for the one stage of a method that delegation and timings refer to.",
        ),
        sa.Column(
            "note",
            sa.Text(),
            nullable=True,
            comment="How the linked stage differs from what was lowered, if it does.",
        ),
        sa.ForeignKeyConstraint(
            ["artifact_id"], ["artifact.id"], name=op.f("fk_stage_artifact_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["iteration_id"],
            ["iteration.id"],
            name=op.f("fk_stage_iteration_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_stage_method_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_stage")),
        sa.UniqueConstraint("method_id", "name", name=op.f("uq_stage_method_id_name")),
        comment="A method's graph at one point of the export; or the calls that one iteration recorded.",
    )
    with op.batch_alter_table("stage", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_stage_artifact_id"), ["artifact_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_stage_iteration_id"),
            ["iteration_id"],
            unique=False,
            sqlite_where=sa.text("iteration_id IS NOT NULL"),
        )

    op.create_table(
        "delegate",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("method_id", sa.Integer(), nullable=False, comment="The method."),
        sa.Column(
            "program_id",
            sa.Integer(),
            nullable=True,
            comment="The program; null if only a graph shows it.",
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place among the method's delegate calls.",
        ),
        sa.Column("backend", sa.Text(), nullable=False, comment="Such as XnnpackBackend."),
        sa.Column(
            "target",
            sa.Text(),
            nullable=True,
            comment="What it was compiled for, such as ethos-u55-128.",
        ),
        sa.Column(
            "size_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The size of its compiled blob.",
        ),
        sa.Column(
            "scratch_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The working memory that its blob asks for.",
        ),
        sa.Column(
            "tosa_stage_id",
            sa.Integer(),
            nullable=True,
            comment="The TOSA graph that it holds, or was compiled from.",
        ),
        sa.Column("note", sa.Text(), nullable=True, comment="Why its blob could not be read."),
        sa.Column(
            "node_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The nodes that it took, getitem nodes included.",
        ),
        sa.Column(
            "output_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The values that it returns.",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_delegate_method_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["program_id"], ["program.id"], name=op.f("fk_delegate_program_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["tosa_stage_id"],
            ["stage.id"],
            name=op.f("fk_delegate_tosa_stage_id"),
            ondelete="SET NULL",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_delegate")),
        comment="One partition that was handed to a backend.",
    )
    with op.batch_alter_table("delegate", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_delegate_method_id"), ["method_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_delegate_program_id"),
            ["program_id"],
            unique=False,
            sqlite_where=sa.text("program_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_delegate_tosa_stage_id"),
            ["tosa_stage_id"],
            unique=False,
            sqlite_where=sa.text("tosa_stage_id IS NOT NULL"),
        )

    op.create_table(
        "graph",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("stage_id", sa.Integer(), nullable=False, comment="The stage."),
        sa.Column(
            "parent_id",
            sa.Integer(),
            nullable=True,
            comment="The graph around it; null for the root.",
        ),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="root, module, branch (of control flow) or delegate (in a lowered stage); among recorded calls also gradients (of a module's parameters) or collection (of operators).",
        ),
        sa.Column(
            "name",
            sa.Text(),
            nullable=False,
            comment="The path of a module, or the name of a branch or delegate; empty for the root. Among recorded calls, msprobe's name for it.",
        ),
        sa.Column(
            "module",
            sa.Text(),
            nullable=False,
            comment="The path of the module that it is, or is in; empty for the model itself.",
        ),
        sa.Column(
            "class_name",
            sa.Text(),
            nullable=True,
            comment="The class of the module or model, such as Conv2d.",
        ),
        sa.Column(
            "call_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="How many places in the graph call the module.",
        ),
        sa.Column("backend", sa.Text(), nullable=True, comment="The backend of a delegate."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="When a recorded call ended, counted with the operators.",
        ),
        sa.Column(
            "is_backward",
            sa.Boolean(),
            nullable=True,
            comment="Whether a recorded call is of the backward pass.",
        ),
        sa.Column(
            "source_id", sa.Integer(), nullable=True, comment="Where a recorded call was made."
        ),
        sa.ForeignKeyConstraint(
            ["parent_id"], ["graph.id"], name=op.f("fk_graph_parent_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["source_id"], ["source.id"], name=op.f("fk_graph_source_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["stage_id"], ["stage.id"], name=op.f("fk_graph_stage_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_graph")),
        comment="A group of nodes. Graphs nest.",
    )
    with op.batch_alter_table("graph", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_graph_parent_id"),
            ["parent_id"],
            unique=False,
            sqlite_where=sa.text("parent_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_graph_source_id"),
            ["source_id"],
            unique=False,
            sqlite_where=sa.text("source_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_graph_stage_id"), ["stage_id"], unique=False)

    op.create_table(
        "symbol",
        sa.Column("stage_id", sa.Integer(), nullable=False, comment="The stage."),
        sa.Column("name", sa.Text(), nullable=False, comment="Such as s27."),
        sa.Column(
            "lower_bound",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Its least value; null if there is no bound.",
        ),
        sa.Column(
            "upper_bound",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Its greatest value; null if there is no bound.",
        ),
        sa.ForeignKeyConstraint(
            ["stage_id"], ["stage.id"], name=op.f("fk_symbol_stage_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("stage_id", "name", name=op.f("pk_symbol")),
        comment="A size that is not fixed, as it appears in symbolic shapes.",
        sqlite_with_rowid=False,
    )
    op.create_table(
        "backend_op",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("delegate_id", sa.Integer(), nullable=False, comment="The delegate."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the blob.",
        ),
        sa.Column(
            "op", sa.Text(), nullable=False, comment="The backend's name for it, such as Conv2d."
        ),
        sa.Column(
            "debug_handle",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Its operator's handle; null if the backend added it.",
        ),
        sa.Column(
            "dtype",
            sa.Text(),
            nullable=True,
            comment="The type of its first result, in the backend's words.",
        ),
        sa.Column(
            "shape",
            sa.Text(),
            nullable=True,
            comment="That result's sizes as a JSON list, in the backend's layout.",
        ),
        sa.Column(
            "is_bounded",
            sa.Boolean(),
            nullable=False,
            comment="True if the blob gives bounds for its result, as for a fused activation.",
        ),
        sa.ForeignKeyConstraint(
            ["delegate_id"],
            ["delegate.id"],
            name=op.f("fk_backend_op_delegate_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_backend_op")),
        comment="An operation in a delegate's compiled blob, for the backends whose blobs etdb reads.",
    )
    with op.batch_alter_table("backend_op", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_backend_op_delegate_id"), ["delegate_id"], unique=False
        )

    op.create_table(
        "byte_use",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column(
            "byte_range_id",
            sa.Integer(),
            nullable=True,
            comment="The range; null if it is found by key.",
        ),
        sa.Column(
            "data_key",
            sa.Text(),
            nullable=True,
            comment="The key that the range has or, without one, that is looked up.",
        ),
        sa.Column(
            "method_id",
            sa.Integer(),
            nullable=True,
            comment="The method of the tensor or delegate.",
        ),
        sa.Column(
            "program_tensor_id", sa.Integer(), nullable=True, comment="The tensor, if it is one."
        ),
        sa.Column(
            "delegate_id",
            sa.Integer(),
            nullable=True,
            comment="The delegate, for its blob or its constant.",
        ),
        sa.Column(
            "backend_op_position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The operation of the blob that reads it.",
        ),
        sa.Column(
            "role",
            sa.Text(),
            nullable=False,
            comment="tensor, blob, key, alias (of a tied weight), filter, bias, operand or scales.",
        ),
        sa.Column(
            "shape",
            sa.Text(),
            nullable=True,
            comment="The sizes of the tensor that it is or scales, as a JSON list.",
        ),
        sa.Column(
            "sha256",
            sa.Text(),
            nullable=True,
            comment="The hash of a weight's bytes, as computed or as its key states.",
        ),
        sa.Column(
            "weight_name",
            sa.Text(),
            nullable=True,
            comment="The weight's name in the state dict, if that is known.",
        ),
        sa.Column(
            "module",
            sa.Text(),
            nullable=True,
            comment="The path of its module, if known; empty for the model itself.",
        ),
        sa.ForeignKeyConstraint(
            ["byte_range_id"],
            ["byte_range.id"],
            name=op.f("fk_byte_use_byte_range_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["delegate_id"],
            ["delegate.id"],
            name=op.f("fk_byte_use_delegate_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_byte_use_method_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["program_tensor_id"],
            ["program_tensor.id"],
            name=op.f("fk_byte_use_program_tensor_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_byte_use")),
        comment="Something that refers to a range: a tensor, a delegate, a constant in its blob, or a key.",
    )
    with op.batch_alter_table("byte_use", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_byte_use_byte_range_id"),
            ["byte_range_id"],
            unique=False,
            sqlite_where=sa.text("byte_range_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_byte_use_delegate_id"),
            ["delegate_id"],
            unique=False,
            sqlite_where=sa.text("delegate_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_byte_use_method_id"),
            ["method_id"],
            unique=False,
            sqlite_where=sa.text("method_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_byte_use_program_tensor_id"),
            ["program_tensor_id"],
            unique=False,
            sqlite_where=sa.text("program_tensor_id IS NOT NULL"),
        )

    op.create_table(
        "compile_spec",
        sa.Column("delegate_id", sa.Integer(), nullable=False, comment="The delegate."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place among the delegate's options.",
        ),
        sa.Column("name", sa.Text(), nullable=False, comment="Its key, such as tosa_spec."),
        sa.Column(
            "content",
            sa.Text(),
            nullable=False,
            comment="Its value: as text if it is text, and otherwise in hex.",
        ),
        sa.Column("is_hex", sa.Boolean(), nullable=False, comment="True if the content is in hex."),
        sa.ForeignKeyConstraint(
            ["delegate_id"],
            ["delegate.id"],
            name=op.f("fk_compile_spec_delegate_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("delegate_id", "position", name=op.f("pk_compile_spec")),
        comment="An option with which a delegate was compiled.",
        sqlite_with_rowid=False,
    )
    op.create_table(
        "instruction",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("method_id", sa.Integer(), nullable=False, comment="The method."),
        sa.Column(
            "program_id",
            sa.Integer(),
            nullable=True,
            comment="The program; null if only the record shows it.",
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The instruction id that events carry.",
        ),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="kernel, delegate, move, jump, free or unknown.",
        ),
        sa.Column(
            "kernel",
            sa.Text(),
            nullable=True,
            comment="The kernel that it calls, such as aten::add.out.",
        ),
        sa.Column(
            "delegate_id", sa.Integer(), nullable=True, comment="The delegate that it calls."
        ),
        sa.Column(
            "jump_target",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Where a jump goes if its condition is false.",
        ),
        sa.ForeignKeyConstraint(
            ["delegate_id"],
            ["delegate.id"],
            name=op.f("fk_instruction_delegate_id"),
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["method_id"], ["method.id"], name=op.f("fk_instruction_method_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["program_id"],
            ["program.id"],
            name=op.f("fk_instruction_program_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_instruction")),
        sa.UniqueConstraint(
            "method_id", "position", name=op.f("uq_instruction_method_id_position")
        ),
        comment="One step of a method. Without a program, only the steps that the ETRecord maps are here.",
    )
    with op.batch_alter_table("instruction", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_instruction_delegate_id"),
            ["delegate_id"],
            unique=False,
            sqlite_where=sa.text("delegate_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_instruction_program_id"),
            ["program_id"],
            unique=False,
            sqlite_where=sa.text("program_id IS NOT NULL"),
        )

    op.create_table(
        "operator",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("stage_id", sa.Integer(), nullable=False, comment="The stage."),
        sa.Column(
            "graph_id", sa.Integer(), nullable=False, comment="The graph that holds it directly."
        ),
        sa.Column(
            "scope_id",
            sa.Integer(),
            nullable=False,
            comment="The nearest graph around it that is not a module.",
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the stage. A branch's nodes follow the node that calls it.",
        ),
        sa.Column(
            "name", sa.Text(), nullable=False, comment="The node's name, such as aten_add_tensor_1."
        ),
        sa.Column(
            "branch",
            sa.Text(),
            nullable=False,
            comment="The control-flow branches around it, joined by a slash; or empty.",
        ),
        sa.Column(
            "op", sa.Text(), nullable=False, comment="What it calls, such as aten.add.Tensor."
        ),
        sa.Column(
            "op_type",
            sa.Text(),
            nullable=False,
            comment="Its name less the numeric suffix, by which ExecuTorch counts delegation.",
        ),
        sa.Column(
            "module",
            sa.Text(),
            nullable=False,
            comment="The path of its innermost module; empty for the model itself.",
        ),
        sa.Column("source_id", sa.Integer(), nullable=True, comment="Where it was called."),
        sa.Column(
            "text_id",
            sa.Integer(),
            nullable=True,
            comment="Its arguments and ancestry; null for a recorded call.",
        ),
        sa.Column(
            "is_backward",
            sa.Boolean(),
            nullable=True,
            comment="Whether a recorded call is of the backward pass.",
        ),
        sa.Column(
            "debug_handle",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="ExecuTorch's handle. Decomposed operators share one.",
        ),
        sa.Column(
            "getitem_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The getitem nodes that read its results.",
        ),
        sa.Column(
            "is_delegated",
            sa.Boolean(),
            nullable=True,
            comment="Null if the files do not say, or the stage is not linked.",
        ),
        sa.Column(
            "backend", sa.Text(), nullable=True, comment="The backend that took it, if one did."
        ),
        sa.Column(
            "delegate_id",
            sa.Integer(),
            nullable=True,
            comment="The delegate that took it, if the files say which.",
        ),
        sa.Column(
            "tie_group",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Shared by nodes of which the files say how many are delegated, but not which.",
        ),
        sa.Column(
            "tie_delegated_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="That number, getitem nodes included.",
        ),
        sa.ForeignKeyConstraint(
            ["delegate_id"],
            ["delegate.id"],
            name=op.f("fk_operator_delegate_id"),
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["graph_id"], ["graph.id"], name=op.f("fk_operator_graph_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["scope_id"], ["graph.id"], name=op.f("fk_operator_scope_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["source_id"], ["source.id"], name=op.f("fk_operator_source_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["stage_id"], ["stage.id"], name=op.f("fk_operator_stage_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["text_id"], ["operator_text.id"], name=op.f("fk_operator_text_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_operator")),
        comment="A node that computes. A getitem is not a row, but is counted on the node that it reads.",
    )
    with op.batch_alter_table("operator", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_operator_delegate_id"),
            ["delegate_id"],
            unique=False,
            sqlite_where=sa.text("delegate_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_operator_graph_id"), ["graph_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_operator_scope_id"), ["scope_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_operator_source_id"),
            ["source_id"],
            unique=False,
            sqlite_where=sa.text("source_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_operator_stage_id"), ["stage_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_operator_text_id"),
            ["text_id"],
            unique=False,
            sqlite_where=sa.text("text_id IS NOT NULL"),
        )

    op.create_table(
        "vela_partition",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("run_id", sa.Integer(), nullable=False, comment="The estimated run."),
        sa.Column(
            "name",
            sa.Text(),
            nullable=False,
            comment="The name of the .tosa file that Vela compiled.",
        ),
        sa.Column(
            "delegate_id",
            sa.Integer(),
            nullable=True,
            comment="The delegate that it became, if the files say which.",
        ),
        sa.Column("accelerator", sa.Text(), nullable=True, comment="Such as Ethos_U55_128."),
        sa.Column(
            "system_config",
            sa.Text(),
            nullable=True,
            comment="Such as Ethos_U55_High_End_Embedded.",
        ),
        sa.Column("memory_mode", sa.Text(), nullable=True, comment="Such as Shared_Sram."),
        sa.Column(
            "weights_area", sa.Text(), nullable=True, comment="The memory that holds the weights."
        ),
        sa.Column(
            "feature_map_area",
            sa.Text(),
            nullable=True,
            comment="The memory that holds the activations.",
        ),
        sa.Column(
            "clock_hz", sa.Double(), nullable=True, comment="The clock rate that Vela assumed."
        ),
        sa.Column(
            "cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of one inference.",
        ),
        sa.Column(
            "npu_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of computing, which overlap memory access.",
        ),
        sa.Column(
            "mac_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Its multiply-accumulate operations.",
        ),
        sa.Column(
            "original_weights_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The size of its weights.",
        ),
        sa.Column(
            "encoded_weights_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Their size once encoded for the NPU.",
        ),
        sa.Column(
            "sram_used_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The SRAM that it occupies.",
        ),
        sa.Column(
            "dram_used_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The DRAM that it occupies.",
        ),
        sa.Column(
            "on_chip_flash_used_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The on-chip flash that it occupies.",
        ),
        sa.Column(
            "off_chip_flash_used_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The off-chip flash that it occupies.",
        ),
        sa.Column(
            "sram_traffic_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="What one inference reads and writes in SRAM.",
        ),
        sa.Column(
            "dram_traffic_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="What one inference reads and writes in DRAM.",
        ),
        sa.Column(
            "on_chip_flash_traffic_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="What one inference reads and writes in on-chip flash.",
        ),
        sa.Column(
            "off_chip_flash_traffic_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="What one inference reads and writes in off-chip flash.",
        ),
        sa.Column(
            "sram_access_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of access to SRAM.",
        ),
        sa.Column(
            "dram_access_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of access to DRAM.",
        ),
        sa.Column(
            "on_chip_flash_access_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of access to on-chip flash.",
        ),
        sa.Column(
            "off_chip_flash_access_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of access to off-chip flash.",
        ),
        sa.Column(
            "sram_gib_per_s", sa.Double(), nullable=True, comment="The assumed bandwidth of SRAM."
        ),
        sa.Column(
            "dram_gib_per_s", sa.Double(), nullable=True, comment="The assumed bandwidth of DRAM."
        ),
        sa.Column(
            "on_chip_flash_gib_per_s",
            sa.Double(),
            nullable=True,
            comment="The assumed bandwidth of on-chip flash.",
        ),
        sa.Column(
            "off_chip_flash_gib_per_s",
            sa.Double(),
            nullable=True,
            comment="The assumed bandwidth of off-chip flash.",
        ),
        sa.ForeignKeyConstraint(
            ["delegate_id"],
            ["delegate.id"],
            name=op.f("fk_vela_partition_delegate_id"),
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_vela_partition_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_vela_partition")),
        comment="Vela's summary of one partition. Its figures are null if only the layers were loaded.",
    )
    with op.batch_alter_table("vela_partition", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_vela_partition_delegate_id"),
            ["delegate_id"],
            unique=False,
            sqlite_where=sa.text("delegate_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_vela_partition_run_id"), ["run_id"], unique=False)

    op.create_table(
        "event",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("run_id", sa.Integer(), nullable=False, comment="The run."),
        sa.Column(
            "pattern_id", sa.Integer(), nullable=False, comment="The iterations in which it occurs."
        ),
        sa.Column(
            "parent_id",
            sa.Integer(),
            nullable=True,
            comment="The event whose time contains its own.",
        ),
        sa.Column(
            "name",
            sa.Text(),
            nullable=False,
            comment="Its name, or the backend's identifier for it, as recorded.",
        ),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="method, instruction, kernel, backend, load or other.",
        ),
        sa.Column(
            "instruction_position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The id of the instruction that it occurred in.",
        ),
        sa.Column(
            "is_span",
            sa.Boolean(),
            nullable=False,
            comment="False if it always starts at 0: a backend reporting an amount, not a time.",
        ),
        sa.Column(
            "time_unit",
            sa.Text(),
            nullable=True,
            comment="The unit of its ticks, where that is not the run's.",
        ),
        sa.Column("instruction_id", sa.Integer(), nullable=True, comment="That instruction."),
        sa.Column(
            "kernel",
            sa.Text(),
            nullable=True,
            comment="The kernel that ran, as far as the files say.",
        ),
        sa.Column("backend", sa.Text(), nullable=True, comment="The backend that ran it, or CPU."),
        sa.Column(
            "is_part",
            sa.Boolean(),
            nullable=False,
            comment="True if its time, less that of its parts, is one part of the method's.",
        ),
        sa.Column(
            "part_name",
            sa.Text(),
            nullable=True,
            comment="What that part is called if it belongs to no operator.",
        ),
        sa.Column(
            "note",
            sa.Text(),
            nullable=True,
            comment="Why a delegate call's time is not attributed to operators.",
        ),
        sa.ForeignKeyConstraint(
            ["instruction_id"],
            ["instruction.id"],
            name=op.f("fk_event_instruction_id"),
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["parent_id"], ["event.id"], name=op.f("fk_event_parent_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["pattern_id"], ["pattern.id"], name=op.f("fk_event_pattern_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_event_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_event")),
        comment="A thing that is timed. Events nest, so the sum of all of them means nothing.",
    )
    with op.batch_alter_table("event", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_event_instruction_id"),
            ["instruction_id"],
            unique=False,
            sqlite_where=sa.text("instruction_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_event_parent_id"),
            ["parent_id"],
            unique=False,
            sqlite_where=sa.text("parent_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_event_pattern_id"), ["pattern_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_event_run_id"), ["run_id"], unique=False)

    op.create_table(
        "instruction_operator",
        sa.Column("instruction_id", sa.Integer(), nullable=False, comment="The instruction."),
        sa.Column("operator_id", sa.Integer(), nullable=False, comment="The operator."),
        sa.Column(
            "is_certain",
            sa.Boolean(),
            nullable=False,
            comment="False if the files would also allow another node of the same handle.",
        ),
        sa.ForeignKeyConstraint(
            ["instruction_id"],
            ["instruction.id"],
            name=op.f("fk_instruction_operator_instruction_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"],
            ["operator.id"],
            name=op.f("fk_instruction_operator_operator_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "instruction_id", "operator_id", name=op.f("pk_instruction_operator")
        ),
        comment="An instruction computing an operator of the linked stage.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("instruction_operator", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_instruction_operator_operator_id"), ["operator_id"], unique=False
        )

    op.create_table(
        "instruction_tensor",
        sa.Column("instruction_id", sa.Integer(), nullable=False, comment="The instruction."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place among the instruction's tensors, reads first.",
        ),
        sa.Column("program_tensor_id", sa.Integer(), nullable=False, comment="The tensor."),
        sa.Column(
            "is_written", sa.Boolean(), nullable=False, comment="True if the instruction writes it."
        ),
        sa.ForeignKeyConstraint(
            ["instruction_id"],
            ["instruction.id"],
            name=op.f("fk_instruction_tensor_instruction_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["program_tensor_id"],
            ["program_tensor.id"],
            name=op.f("fk_instruction_tensor_program_tensor_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("instruction_id", "position", name=op.f("pk_instruction_tensor")),
        comment="An instruction reading or writing a tensor.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("instruction_tensor", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_instruction_tensor_program_tensor_id"),
            ["program_tensor_id"],
            unique=False,
        )

    op.create_table(
        "node_result",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("comparison_id", sa.Integer(), nullable=False, comment="The comparison."),
        sa.Column(
            "method_name",
            sa.Text(),
            nullable=True,
            comment="The method, if the target ran on a device.",
        ),
        sa.Column(
            "step",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The step, or iteration.",
        ),
        sa.Column(
            "rank",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The rank, if the target has one.",
        ),
        sa.Column("mode", sa.Text(), nullable=False, comment="real_data, checksum or summary."),
        sa.Column(
            "node",
            sa.Text(),
            nullable=True,
            comment="The target's node; null if only the reference has it.",
        ),
        sa.Column(
            "reference_node",
            sa.Text(),
            nullable=True,
            comment="Its partner; null if only the target has it.",
        ),
        sa.Column(
            "graph_id",
            sa.Integer(),
            nullable=True,
            comment="The target's node, if it is not an operator.",
        ),
        sa.Column(
            "operator_id",
            sa.Integer(),
            nullable=True,
            comment="The target's node, if it is an operator.",
        ),
        sa.Column(
            "module",
            sa.Text(),
            nullable=False,
            comment="The path of the module that it is, or is in.",
        ),
        sa.Column(
            "verdict",
            sa.Text(),
            nullable=False,
            comment="Of its outputs: agrees, differs, not compared or unmatched.",
        ),
        sa.Column(
            "is_cause",
            sa.Boolean(),
            nullable=False,
            comment="True for the first node whose output differs.",
        ),
        sa.Column(
            "origin",
            sa.Text(),
            nullable=True,
            comment="For the cause: parameters, model inputs, inputs, neither or unknown.",
        ),
        sa.Column(
            "precision_index",
            sa.Double(),
            nullable=True,
            comment="0 for a pass, 0.5 for a warning, 1 for an error.",
        ),
        sa.Column(
            "worst_index_beneath",
            sa.Double(),
            nullable=True,
            comment="The worst index among its descendants.",
        ),
        sa.Column(
            "overflow", sa.Text(), nullable=True, comment="critical, high or medium, in the target."
        ),
        sa.Column(
            "reference_overflow", sa.Text(), nullable=True, comment="The same in the reference."
        ),
        sa.Column(
            "input_error",
            sa.Double(),
            nullable=True,
            comment="The largest relative_l2_err of its inputs, apart from parameters.",
        ),
        sa.Column(
            "output_error",
            sa.Double(),
            nullable=True,
            comment="The largest relative_l2_err of its outputs.",
        ),
        sa.Column(
            "own_error",
            sa.Double(),
            nullable=True,
            comment="By how much output_error exceeds input_error, in real_data mode.",
        ),
        sa.ForeignKeyConstraint(
            ["comparison_id"],
            ["comparison.id"],
            name=op.f("fk_node_result_comparison_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["graph_id"], ["graph.id"], name=op.f("fk_node_result_graph_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"],
            ["operator.id"],
            name=op.f("fk_node_result_operator_id"),
            ondelete="SET NULL",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_node_result")),
        comment="How one node compared, in one step on one rank. The target's ids are in order of completion.",
    )
    with op.batch_alter_table("node_result", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_node_result_comparison_id"), ["comparison_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_node_result_graph_id"),
            ["graph_id"],
            unique=False,
            sqlite_where=sa.text("graph_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_node_result_operator_id"),
            ["operator_id"],
            unique=False,
            sqlite_where=sa.text("operator_id IS NOT NULL"),
        )

    op.create_table(
        "operator_origin",
        sa.Column("operator_id", sa.Integer(), nullable=False, comment="The later operator."),
        sa.Column("origin_id", sa.Integer(), nullable=False, comment="The earlier one."),
        sa.ForeignKeyConstraint(
            ["operator_id"],
            ["operator.id"],
            name=op.f("fk_operator_origin_operator_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["origin_id"],
            ["operator.id"],
            name=op.f("fk_operator_origin_origin_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("operator_id", "origin_id", name=op.f("pk_operator_origin")),
        comment="An operator, and one that it came from in the nearest earlier stage that shows any.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("operator_origin", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_operator_origin_origin_id"), ["origin_id"], unique=False
        )

    op.create_table(
        "subgraph",
        sa.Column("operator_id", sa.Integer(), nullable=False, comment="The caller."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="0 for its first graph, such as the true branch.",
        ),
        sa.Column("graph_id", sa.Integer(), nullable=False, comment="The graph that is called."),
        sa.ForeignKeyConstraint(
            ["graph_id"], ["graph.id"], name=op.f("fk_subgraph_graph_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"],
            ["operator.id"],
            name=op.f("fk_subgraph_operator_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("operator_id", "position", name=op.f("pk_subgraph")),
        comment="Joins a branch, or a delegate's body, to the operator that calls it.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("subgraph", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_subgraph_graph_id"), ["graph_id"], unique=False)

    op.create_table(
        "summary",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("run_id", sa.Integer(), nullable=False, comment="The run."),
        sa.Column(
            "grouped_by",
            sa.Text(),
            nullable=False,
            comment="op_type, instruction, operator, module, source, backend, method or event; module_total for a module with all that it calls, by path; op_call and module_call for one call of an op or of a module class.",
        ),
        sa.Column(
            "method_name", sa.Text(), nullable=False, comment="The method, as its patterns name it."
        ),
        sa.Column(
            "name", sa.Text(), nullable=False, comment="The row's name within that grouping."
        ),
        sa.Column(
            "instruction_position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The instruction, by instruction and by event.",
        ),
        sa.Column(
            "operator_id",
            sa.Integer(),
            nullable=True,
            comment="The operator, by operator, if the row is exactly one.",
        ),
        sa.Column(
            "instance_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The instances pooled, by op_call and module_call.",
        ),
        sa.Column(
            "sample_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The iterations behind the statistics; or else the samples or calls.",
        ),
        sa.Column(
            "coldstart_ms", sa.Double(), nullable=True, comment="The first, in milliseconds."
        ),
        sa.Column("mean_ms", sa.Double(), nullable=True, comment="The mean, in milliseconds."),
        sa.Column("min_ms", sa.Double(), nullable=True, comment="The least, in milliseconds."),
        sa.Column(
            "p10_ms", sa.Double(), nullable=True, comment="The 10th percentile, in milliseconds."
        ),
        sa.Column("p50_ms", sa.Double(), nullable=True, comment="The median, in milliseconds."),
        sa.Column(
            "p90_ms", sa.Double(), nullable=True, comment="The 90th percentile, in milliseconds."
        ),
        sa.Column("max_ms", sa.Double(), nullable=True, comment="The greatest, in milliseconds."),
        sa.Column(
            "coldstart_cycles",
            sa.Double(),
            nullable=True,
            comment="The first, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "mean_cycles",
            sa.Double(),
            nullable=True,
            comment="The mean, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "min_cycles",
            sa.Double(),
            nullable=True,
            comment="The least, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "p10_cycles",
            sa.Double(),
            nullable=True,
            comment="The 10th percentile, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "p50_cycles",
            sa.Double(),
            nullable=True,
            comment="The median, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "p90_cycles",
            sa.Double(),
            nullable=True,
            comment="The 90th percentile, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "max_cycles",
            sa.Double(),
            nullable=True,
            comment="The greatest, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "share_pct", sa.Double(), nullable=True, comment="Its part of the method's time."
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"],
            ["operator.id"],
            name=op.f("fk_summary_operator_id"),
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["run.id"], name=op.f("fk_summary_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_summary")),
        comment="The statistics of one row of `etdb latency` or `etdb graph`, over all iterations.",
    )
    with op.batch_alter_table("summary", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_summary_operator_id"),
            ["operator_id"],
            unique=False,
            sqlite_where=sa.text("operator_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_summary_run_id_grouped_by"), ["run_id", "grouped_by"], unique=False
        )

    op.create_table(
        "value",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("stage_id", sa.Integer(), nullable=False, comment="The stage."),
        sa.Column(
            "graph_id", sa.Integer(), nullable=False, comment="The graph that holds it directly."
        ),
        sa.Column(
            "scope_id",
            sa.Integer(),
            nullable=False,
            comment="The nearest graph around it that is not a module.",
        ),
        sa.Column("name", sa.Text(), nullable=False, comment="Its name in the graph."),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="input, parameter, buffer, constant, output or result.",
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place among the scope's inputs or outputs, or its operator's results.",
        ),
        sa.Column(
            "operator_id",
            sa.Integer(),
            nullable=True,
            comment="The operator that computes a result.",
        ),
        sa.Column(
            "returned_id", sa.Integer(), nullable=True, comment="The value that an output returns."
        ),
        sa.Column(
            "output_role",
            sa.Text(),
            nullable=True,
            comment="What an output is for, such as user_output or buffer_mutation.",
        ),
        sa.Column(
            "qualified_name",
            sa.Text(),
            nullable=True,
            comment="The weight that it is or updates, as in the state dict.",
        ),
        sa.Column(
            "dtype",
            sa.Text(),
            nullable=True,
            comment="Such as float32; for a scalar int, float, bool or str.",
        ),
        sa.Column(
            "shape",
            sa.Text(),
            nullable=True,
            comment='A tensor\'s sizes as a JSON list, such as [1, "s27", 16].',
        ),
        sa.Column(
            "literal",
            sa.Text(),
            nullable=True,
            comment="A constant scalar, or the expression of a symbolic one.",
        ),
        sa.ForeignKeyConstraint(
            ["graph_id"], ["graph.id"], name=op.f("fk_value_graph_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"], ["operator.id"], name=op.f("fk_value_operator_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["returned_id"], ["value.id"], name=op.f("fk_value_returned_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["scope_id"], ["graph.id"], name=op.f("fk_value_scope_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["stage_id"], ["stage.id"], name=op.f("fk_value_stage_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_value")),
        comment="What flows along edges: a graph's inputs, weights and outputs, and each operator's results.",
    )
    with op.batch_alter_table("value", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_value_graph_id"), ["graph_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_value_operator_id"),
            ["operator_id"],
            unique=False,
            sqlite_where=sa.text("operator_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_value_returned_id"),
            ["returned_id"],
            unique=False,
            sqlite_where=sa.text("returned_id IS NOT NULL"),
        )
        batch_op.create_index(batch_op.f("ix_value_scope_id"), ["scope_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_value_stage_id"), ["stage_id"], unique=False)

    op.create_table(
        "edge",
        sa.Column("operator_id", sa.Integer(), nullable=False, comment="The reader."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place among the values that the operator reads.",
        ),
        sa.Column(
            "argument", sa.Text(), nullable=False, comment="The argument that it is passed as."
        ),
        sa.Column("value_id", sa.Integer(), nullable=False, comment="What is read."),
        sa.ForeignKeyConstraint(
            ["operator_id"], ["operator.id"], name=op.f("fk_edge_operator_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["value_id"], ["value.id"], name=op.f("fk_edge_value_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("operator_id", "position", name=op.f("pk_edge")),
        comment="An operator reading a value.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("edge", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_edge_value_id"), ["value_id"], unique=False)

    op.create_table(
        "event_operator",
        sa.Column("event_id", sa.Integer(), nullable=False, comment="The event."),
        sa.Column("operator_id", sa.Integer(), nullable=False, comment="The operator."),
        sa.ForeignKeyConstraint(
            ["event_id"], ["event.id"], name=op.f("fk_event_operator_event_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"],
            ["operator.id"],
            name=op.f("fk_event_operator_operator_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("event_id", "operator_id", name=op.f("pk_event_operator")),
        comment="An event timing an operator of the linked stage.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("event_operator", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_event_operator_operator_id"), ["operator_id"], unique=False
        )

    op.create_table(
        "sample",
        sa.Column("event_id", sa.Integer(), nullable=False, comment="The event."),
        sa.Column("iteration_id", sa.Integer(), nullable=False, comment="The iteration."),
        sa.Column(
            "pass_number",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="0 for its first time in the iteration; a loop makes more.",
        ),
        sa.Column(
            "offset_ticks",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="When it began, after the iteration's start_ticks.",
        ),
        sa.Column(
            "duration_ticks",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="How long it took.",
        ),
        sa.ForeignKeyConstraint(
            ["event_id"], ["event.id"], name=op.f("fk_sample_event_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["iteration_id"],
            ["iteration.id"],
            name=op.f("fk_sample_iteration_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("event_id", "iteration_id", "pass_number", name=op.f("pk_sample")),
        comment="One timing of an event.",
        sqlite_with_rowid=False,
    )
    op.create_table(
        "sample_metadata",
        sa.Column("event_id", sa.Integer(), nullable=False, comment="The sample's event."),
        sa.Column("iteration_id", sa.Integer(), nullable=False, comment="The sample's iteration."),
        sa.Column(
            "pass_number",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The sample's pass.",
        ),
        sa.Column(
            "content",
            sa.LargeBinary(),
            nullable=True,
            comment="The bytes, whose meaning is the backend's own.",
        ),
        sa.ForeignKeyConstraint(
            ["event_id"], ["event.id"], name=op.f("fk_sample_metadata_event_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["iteration_id"],
            ["iteration.id"],
            name=op.f("fk_sample_metadata_iteration_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "event_id", "iteration_id", "pass_number", name=op.f("pk_sample_metadata")
        ),
        comment="The bytes that a backend attached to one sample. A sample without any has no row.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("sample_metadata", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_sample_metadata_iteration_id"), ["iteration_id"], unique=False
        )

    op.create_table(
        "tensor",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column(
            "artifact_id", sa.Integer(), nullable=False, comment="The file that it was read from."
        ),
        sa.Column(
            "test_case_id", sa.Integer(), nullable=True, comment="The test case, for a test value."
        ),
        sa.Column(
            "value_id", sa.Integer(), nullable=True, comment="The graph's value, for a weight."
        ),
        sa.Column(
            "iteration_id",
            sa.Integer(),
            nullable=True,
            comment="The iteration, for a value that a device logged.",
        ),
        sa.Column(
            "graph_id",
            sa.Integer(),
            nullable=True,
            comment="The module's call that it was recorded at.",
        ),
        sa.Column(
            "operator_id",
            sa.Integer(),
            nullable=True,
            comment="The operator that it was recorded at.",
        ),
        sa.Column(
            "name",
            sa.Text(),
            nullable=False,
            comment="A weight's qualified name, method/case/role/position, or msprobe's name.",
        ),
        sa.Column(
            "kind",
            sa.Text(),
            nullable=False,
            comment="input, expected_output, weight or logged; if recorded also parameter, output, gradient.",
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="Its place among the inputs or the outputs.",
        ),
        sa.Column(
            "dtype",
            sa.Text(),
            nullable=False,
            comment="Such as float32; for a scalar int, float, bool or str.",
        ),
        sa.Column(
            "shape",
            sa.Text(),
            nullable=True,
            comment="Its sizes as a JSON list; null for a scalar.",
        ),
        sa.Column("literal", sa.Text(), nullable=True, comment="A scalar, as text."),
        sa.Column("min_value", sa.Double(), nullable=True, comment="Its least finite element."),
        sa.Column("max_value", sa.Double(), nullable=True, comment="Its greatest finite element."),
        sa.Column(
            "mean_value", sa.Double(), nullable=True, comment="The mean of its finite elements."
        ),
        sa.Column(
            "l2_norm",
            sa.Double(),
            nullable=True,
            comment="The Euclidean norm of its finite elements.",
        ),
        sa.Column(
            "nan_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="How many elements are NaN.",
        ),
        sa.Column(
            "infinity_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="How many elements are infinite.",
        ),
        sa.Column(
            "recorded_max",
            sa.Double(),
            nullable=True,
            comment="The greatest of all its elements, as recorded. It may be infinite.",
        ),
        sa.Column(
            "recorded_min",
            sa.Double(),
            nullable=True,
            comment="The least of all its elements, likewise.",
        ),
        sa.Column(
            "recorded_mean",
            sa.Double(),
            nullable=True,
            comment="The mean of all its elements, likewise.",
        ),
        sa.Column(
            "recorded_norm",
            sa.Double(),
            nullable=True,
            comment="The Euclidean norm of all its elements, likewise.",
        ),
        sa.Column(
            "recorded_nans",
            sa.Text(),
            nullable=True,
            comment="Which of max, min, mean and norm are null for being NaN.",
        ),
        sa.Column(
            "requires_grad",
            sa.Boolean(),
            nullable=True,
            comment="Whether autograd tracked it, if that was recorded.",
        ),
        sa.Column(
            "checksum",
            sa.Text(),
            nullable=True,
            comment="The checksum of its bytes that msprobe recorded.",
        ),
        sa.Column(
            "missing_reason",
            sa.Text(),
            nullable=True,
            comment="Why it has no elements, although they were recorded.",
        ),
        sa.Column(
            "blob_id",
            sa.Integer(),
            nullable=True,
            comment="Its elements, little-endian and in row-major order.",
        ),
        sa.ForeignKeyConstraint(
            ["artifact_id"], ["artifact.id"], name=op.f("fk_tensor_artifact_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["blob_id"], ["blob.id"], name=op.f("fk_tensor_blob_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["graph_id"], ["graph.id"], name=op.f("fk_tensor_graph_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["iteration_id"],
            ["iteration.id"],
            name=op.f("fk_tensor_iteration_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"], ["operator.id"], name=op.f("fk_tensor_operator_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["test_case_id"],
            ["test_case.id"],
            name=op.f("fk_tensor_test_case_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["value_id"], ["value.id"], name=op.f("fk_tensor_value_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tensor")),
        comment="A tensor or scalar whose numbers are known: a test value, a weight or a recorded value.",
    )
    with op.batch_alter_table("tensor", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_tensor_artifact_id"), ["artifact_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_tensor_blob_id"),
            ["blob_id"],
            unique=False,
            sqlite_where=sa.text("blob_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_tensor_graph_id"),
            ["graph_id"],
            unique=False,
            sqlite_where=sa.text("graph_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_tensor_iteration_id"),
            ["iteration_id"],
            unique=False,
            sqlite_where=sa.text("iteration_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_tensor_operator_id"),
            ["operator_id"],
            unique=False,
            sqlite_where=sa.text("operator_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_tensor_test_case_id"),
            ["test_case_id"],
            unique=False,
            sqlite_where=sa.text("test_case_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_tensor_value_id"),
            ["value_id"],
            unique=False,
            sqlite_where=sa.text("value_id IS NOT NULL"),
        )

    op.create_table(
        "vela_layer",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("partition_id", sa.Integer(), nullable=False, comment="The partition."),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place in the schedule.",
        ),
        sa.Column("name", sa.Text(), nullable=False, comment="The tensor that it writes."),
        sa.Column(
            "source_op",
            sa.Text(),
            nullable=False,
            comment="The TOSA operator that it was made from, in Vela's spelling.",
        ),
        sa.Column("op", sa.Text(), nullable=False, comment="What Vela made of that."),
        sa.Column(
            "event_id",
            sa.Integer(),
            nullable=True,
            comment="Its event, which event_operator ties to operators.",
        ),
        sa.Column(
            "cycles", sa.BigInteger(), autoincrement=False, nullable=False, comment="Its cycles."
        ),
        sa.Column(
            "npu_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The cycles of computing, which overlap memory access.",
        ),
        sa.Column(
            "sram_access_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of access to SRAM.",
        ),
        sa.Column(
            "dram_access_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of access to DRAM.",
        ),
        sa.Column(
            "on_chip_flash_access_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of access to on-chip flash.",
        ),
        sa.Column(
            "off_chip_flash_access_cycles",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The cycles of access to off-chip flash.",
        ),
        sa.Column(
            "mac_count",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its multiply-accumulate operations.",
        ),
        sa.Column(
            "staging_bytes",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="The fast memory that is in use while it runs.",
        ),
        sa.Column(
            "torch_fn",
            sa.Text(),
            nullable=True,
            comment="The call that it came from, as in operator_text.torch_fn.",
        ),
        sa.Column("module", sa.Text(), nullable=True, comment="The module of that call."),
        sa.Column(
            "ancestor", sa.Text(), nullable=True, comment="The nearest node that it was made from."
        ),
        sa.Column(
            "weights",
            sa.Text(),
            nullable=True,
            comment="The constants that its TOSA operator reads, spaced.",
        ),
        sa.Column(
            "note",
            sa.Text(),
            nullable=True,
            comment="Which file would say more of where it came from.",
        ),
        sa.ForeignKeyConstraint(
            ["event_id"], ["event.id"], name=op.f("fk_vela_layer_event_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["partition_id"],
            ["vela_partition.id"],
            name=op.f("fk_vela_layer_partition_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_vela_layer")),
        comment="One operation that Vela scheduled on the NPU.",
    )
    with op.batch_alter_table("vela_layer", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_vela_layer_event_id"),
            ["event_id"],
            unique=False,
            sqlite_where=sa.text("event_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_vela_layer_partition_id"), ["partition_id"], unique=False
        )

    op.create_table(
        "logged_value",
        sa.Column(
            "tensor_id", sa.Integer(), nullable=False, comment="Its type, shape and statistics."
        ),
        sa.Column(
            "instruction_position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=True,
            comment="The instruction; null for an output of the method.",
        ),
        sa.Column(
            "pass_number",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="0 for the instruction's first time in the iteration.",
        ),
        sa.Column(
            "position",
            sa.BigInteger(),
            autoincrement=False,
            nullable=False,
            comment="Its place among what that call logged, with lists flattened.",
        ),
        sa.Column(
            "backend_event",
            sa.Text(),
            nullable=True,
            comment="The backend's identifier, if the backend logged it.",
        ),
        sa.Column(
            "role",
            sa.Text(),
            nullable=True,
            comment="input (of a delegate) or output; null if the files do not say.",
        ),
        sa.Column("value_id", sa.Integer(), nullable=True, comment="The graph's value that it is."),
        sa.Column(
            "operator_id", sa.Integer(), nullable=True, comment="The operator that computed it."
        ),
        sa.ForeignKeyConstraint(
            ["operator_id"],
            ["operator.id"],
            name=op.f("fk_logged_value_operator_id"),
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["tensor_id"], ["tensor.id"], name=op.f("fk_logged_value_tensor_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["value_id"], ["value.id"], name=op.f("fk_logged_value_value_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("tensor_id", name=op.f("pk_logged_value")),
        comment="Where in a run a tensor or scalar was logged, and what it is in the linked stage.",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("logged_value", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_logged_value_operator_id"), ["operator_id"], unique=False
        )
        batch_op.create_index(batch_op.f("ix_logged_value_value_id"), ["value_id"], unique=False)

    op.create_table(
        "tensor_result",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False, comment="The key."),
        sa.Column("node_result_id", sa.Integer(), nullable=False, comment="Its node."),
        sa.Column("name", sa.Text(), nullable=False, comment="Its name in the target."),
        sa.Column("reference_name", sa.Text(), nullable=True, comment="Its partner's name."),
        sa.Column("tensor_id", sa.Integer(), nullable=True, comment="The target's tensor."),
        sa.Column(
            "kind", sa.Text(), nullable=False, comment="input, parameter, output or gradient."
        ),
        sa.Column(
            "verdict",
            sa.Text(),
            nullable=False,
            comment="agrees, differs, not compared or unmatched.",
        ),
        sa.Column(
            "relative_l2_err",
            sa.Double(),
            nullable=True,
            comment="The norm of t - r over that of r; from statistics, a lower bound.",
        ),
        sa.Column(
            "cosine", sa.Double(), nullable=True, comment="The cosine of the angle between them."
        ),
        sa.Column("max_abs_err", sa.Double(), nullable=True, comment="The largest size of t - r."),
        sa.Column(
            "max_relative_err",
            sa.Double(),
            nullable=True,
            comment="The largest size of (t - r) / r.",
        ),
        sa.Column(
            "one_thousandth_ratio",
            sa.Double(),
            nullable=True,
            comment="The fraction of elements with a relative error below 0.001.",
        ),
        sa.Column(
            "five_thousandths_ratio",
            sa.Double(),
            nullable=True,
            comment="The fraction of elements with a relative error below 0.005.",
        ),
        sa.Column("euclidean_distance", sa.Double(), nullable=True, comment="The norm of t - r."),
        sa.Column("mse", sa.Double(), nullable=True, comment="The mean square of t - r."),
        sa.Column(
            "l1_distance", sa.Double(), nullable=True, comment="The sum of the sizes of t - r."
        ),
        sa.Column(
            "snr_db",
            sa.Double(),
            nullable=True,
            comment="The power of r over that of t - r, in decibels; infinite if they are equal.",
        ),
        sa.Column("max_diff", sa.Double(), nullable=True, comment="t - r of their max."),
        sa.Column(
            "max_diff_relative",
            sa.Double(),
            nullable=True,
            comment="The size of that, over r's; null if r is 0.",
        ),
        sa.Column("min_diff", sa.Double(), nullable=True, comment="t - r of their min."),
        sa.Column(
            "min_diff_relative",
            sa.Double(),
            nullable=True,
            comment="The size of that, over r's; null if r is 0.",
        ),
        sa.Column("mean_diff", sa.Double(), nullable=True, comment="t - r of their mean."),
        sa.Column(
            "mean_diff_relative",
            sa.Double(),
            nullable=True,
            comment="The size of that, over r's; null if r is 0.",
        ),
        sa.Column("norm_diff", sa.Double(), nullable=True, comment="t - r of their norm."),
        sa.Column(
            "norm_diff_relative",
            sa.Double(),
            nullable=True,
            comment="The size of that, over r's; null if r is 0.",
        ),
        sa.Column("note", sa.Text(), nullable=True, comment="Why metrics are lacking."),
        sa.ForeignKeyConstraint(
            ["node_result_id"],
            ["node_result.id"],
            name=op.f("fk_tensor_result_node_result_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["tensor_id"],
            ["tensor.id"],
            name=op.f("fk_tensor_result_tensor_id"),
            ondelete="SET NULL",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tensor_result")),
        comment="How one value of the target, t, compared with the reference's, r. NaN is stored as null.",
    )
    with op.batch_alter_table("tensor_result", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_tensor_result_node_result_id"), ["node_result_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_tensor_result_tensor_id"),
            ["tensor_id"],
            unique=False,
            sqlite_where=sa.text("tensor_id IS NOT NULL"),
        )
