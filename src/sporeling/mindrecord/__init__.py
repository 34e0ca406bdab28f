"""MindRecord, MindSpore's file format for data sets."""

from sporeling.mindrecord.reader import FileReader, MindPage
from sporeling.mindrecord.writer import FAILED, SUCCESS, FileWriter

__all__ = ["FAILED", "SUCCESS", "FileReader", "FileWriter", "MindPage"]
