"""All writing to disk: whole files, output folders, and what may be replaced."""

from wmprobe.storage.files import (
    as_damage,
    as_path,
    check_version,
    csv_text,
    file_digest,
    read_versioned,
    to_records,
    write_atomic,
    write_csv,
    write_together,
    write_versioned,
)
from wmprobe.storage.folders import OutputFolder
from wmprobe.storage.ledger import LEDGER_NAME, LOCK_NAME, OwnFiles, is_occupied
from wmprobe.storage.named_files import output_file
from wmprobe.storage.replacing import input_folder

__all__ = [
    "LEDGER_NAME",
    "LOCK_NAME",
    "OutputFolder",
    "OwnFiles",
    "as_damage",
    "as_path",
    "check_version",
    "csv_text",
    "file_digest",
    "input_folder",
    "is_occupied",
    "output_file",
    "read_versioned",
    "to_records",
    "write_atomic",
    "write_csv",
    "write_together",
    "write_versioned",
]
