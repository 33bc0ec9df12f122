"""Where another tool's hook asks for approvals."""
