// Package chaos tests the real binary under faults: crashes at named points,
// outages, a full or damaged disk, and a seeded mix of them.
//
// What Git must hold is judged from the real git's output and the users' own log
// of their writes, without any of the product's code.
package chaos
