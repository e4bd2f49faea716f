"""Mend identities offline: cut tracks where they may have changed person, and join their clear rows again.

All costs are log odds that two tracklets show different people. `mend.mend_identities` is the way in.
"""
