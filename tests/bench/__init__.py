# SPDX-License-Identifier: MIT
"""The benchmark. README.md beside this file has the method and a map of the code."""
