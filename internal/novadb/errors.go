package novadb

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"

	"lifeboat/internal/compute/inventory"
)

// The server's error numbers, which MySQL and MariaDB share.
const (
	databaseDenied  = 1044
	loginDenied     = 1045
	unknownDatabase = 1049
	hostDenied      = 1130
	tableDenied     = 1142
	columnDenied    = 1143
	unknownTable    = 1146
	lockTimeout     = 1205
	deadlock        = 1213 // also a conflict between Galera's nodes
	badText         = 1366
	tooLong         = 1406
)

// bareName needs no backticks, which a shell would run if the statement were pasted between double quotes.
var bareName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// Grants returns the statements that give the account all that it needs.
func (a Address) Grants() []string {
	database := a.Database
	if !bareName.MatchString(database) {
		database = "`" + database + "`"
	}
	grant := func(columns, table string) string {
		return fmt.Sprintf("GRANT SELECT, UPDATE (%s, updated_at) ON %s.%s TO '%s'@'%%';", columns, database, table, a.User)
	}
	return []string{grant("name", "instance_groups"), grant("policy, rules", "instance_group_policy")}
}

// failure gives a text one of package inventory's meanings.
type failure struct {
	text    string
	meaning error
}

func (f failure) Error() string { return f.text }
func (f failure) Unwrap() error { return f.meaning }

func refused(format string, args ...any) error {
	return failure{fmt.Sprintf(format, args...), inventory.ErrRefused}
}

func serverError(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

// explain adds the remedy to an error of the driver.
func (db *DB) explain(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	remedy, meaning := db.remedy(err)
	return failure{fmt.Sprintf("Nova's database at %s: %v; %s", db.address.HostPort, err, remedy), meaning}
}

func (db *DB) remedy(err error) (remedy string, meaning error) {
	switch serverError(err) {
	case databaseDenied, tableDenied, columnDenied:
		return "check that this is Nova's API database, and as its administrator run: " + strings.Join(db.address.Grants(), " "), inventory.ErrDenied
	case loginDenied, hostDenied:
		return "check the user and password_file of compute.server_groups, and that the account may connect from this machine", inventory.ErrDenied
	case unknownDatabase, unknownTable:
		return "name Nova's API database, usually nova_api, in compute.server_groups.database", inventory.ErrDenied
	case badText, tooLong:
		return "use a name of at most 255 characters, without emoji", inventory.ErrNotSent // ErrRefused would mean a lost race
	case lockTimeout, deadlock:
		return "another client is using the group's rows, so try again", inventory.ErrNotSent
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "set compute.server_groups.ca_file to the CA that signed its certificate, and use a host name that is in it", inventory.ErrNotSent
	}
	if errors.Is(err, mysql.ErrNoTLS) {
		return "turn on TLS there, or remove compute.server_groups.ca_file", inventory.ErrNotSent
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		meaning = inventory.ErrNotSent
	}
	return "check that it runs, takes writes, and can be reached from this machine", meaning
}
