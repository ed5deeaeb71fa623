"""Everything that a file can turn out to hold."""

from __future__ import annotations

from etdb.ingest.records.dump import Dump
from etdb.ingest.records.graph import Record
from etdb.ingest.records.partition_log import PartitionLog
from etdb.ingest.records.program import Bundle, DataFile, Program
from etdb.ingest.records.recording import Snapshots
from etdb.ingest.records.vela import Estimate

Content = Estimate | Snapshots | Record | Program | Bundle | Dump | DataFile | PartitionLog
