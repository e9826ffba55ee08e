// Package usage marks the errors that lie in the command line alone, whichever package finds them.
package usage

import "fmt"

// Error is wrong usage, for which a command exits with 2.
type Error struct{ error }

// Errorf is [fmt.Errorf] for an [Error].
func Errorf(format string, args ...any) error { return Error{fmt.Errorf(format, args...)} }
