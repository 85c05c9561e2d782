"""The requirement profiles that come with biotrial."""

from biotrial.schema.profiles import load_profile, profile_text, shipped_profiles

__all__ = ["load_profile", "profile_text", "shipped_profiles"]
