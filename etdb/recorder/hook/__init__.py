"""The part of the recorder that runs in the script's process.

That Python need not have etdb or its dependencies. So these modules import only the standard
library, torch, ExecuTorch and `etdb.log_listener`, and import etdb's modules only at the top.
"""
