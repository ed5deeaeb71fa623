"""Everything that a file can turn out to hold."""

from __future__ import annotations

from etdb.ingest.formats.records.dump import Dump
from etdb.ingest.formats.records.graph import Record
from etdb.ingest.formats.records.partition_log import PartitionLog
from etdb.ingest.formats.records.program import Bundle, DataFile, Program
from etdb.ingest.formats.records.recording import Snapshots
from etdb.ingest.formats.records.vela import Estimate

Content = Estimate | Snapshots | Record | Program | Bundle | Dump | DataFile | PartitionLog
