"""Independent trees and forests."""
