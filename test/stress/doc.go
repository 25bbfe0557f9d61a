// Package stress runs many careless clients at once against an in-process broker,
// through the real Go client. It asserts nothing about speed or memory, and is most
// useful with -race.
package stress
