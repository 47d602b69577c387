// Package integration tests txsync with GORM and with a querier in the style of
// sqlc. It is a module of its own, so that users do not depend on GORM.
package integration
