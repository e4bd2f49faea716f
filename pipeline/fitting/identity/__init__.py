"""Mend identities offline: cut tracks wherever they may have changed person, and join the tracklets again.

All costs are log odds that two tracklets show different people. `mend.mend_identities` is the way in.
"""
