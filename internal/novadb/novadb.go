// Package novadb changes server groups in Nova's API database, since Nova has no call for that.
package novadb

import (
	"crypto/tls"
	"database/sql"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	// callTimeout bounds one call, with its connecting and its retries.
	callTimeout = 10 * time.Second
	defaultPort = "3306"
)

// Address says where the database is, and as whom to log in.
type Address struct {
	User     string
	HostPort string
	Database string
}

// plainName is what a GRANT statement takes in quotes, with no escaping.
var plainName = regexp.MustCompile(`^[\w.-]{1,64}$`)

// ParseAddress reads mysql://USER@HOST[:PORT]/DATABASE. Its errors quote nothing, since a pasted URL often holds a password.
func ParseAddress(text string) (Address, error) {
	u, err := url.Parse(text)
	if err != nil {
		return Address{}, errors.New("is not a URL")
	}
	// nova.conf, from which people copy, names Python's driver after a plus.
	scheme, _, _ := strings.Cut(u.Scheme, "+")
	_, hasPassword := u.User.Password()
	port := u.Port()
	if port == "" {
		port = defaultPort
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	a := Address{User: u.User.Username(), HostPort: net.JoinHostPort(u.Hostname(), port), Database: strings.Trim(u.Path, "/")}
	switch {
	case scheme != "mysql" && scheme != "mariadb":
		err = errors.New("is not a mysql:// URL")
	case hasPassword:
		err = errors.New("holds a password, which belongs in password_file")
	case u.RawQuery != "" || u.Fragment != "":
		err = errors.New("holds a query or a fragment")
	case u.Hostname() == "" || portErr != nil || number == 0:
		err = errors.New("has no valid host and port")
	case !plainName.MatchString(a.User):
		err = errors.New("names no valid user")
	case !plainName.MatchString(a.Database):
		err = errors.New("names no valid database")
	default:
		return a, nil
	}
	return Address{}, err
}

// DB is a compute.GroupDatabase. It is safe for concurrent use.
type DB struct {
	address Address
	sql     *sql.DB
}

// Open does no I/O: each call connects if it has to. With a config, TLS is required.
// With nil, it is used if the server offers it, and the certificate is not checked.
func Open(a Address, password string, config *tls.Config) (*DB, error) {
	c := mysql.NewConfig()
	c.Net, c.Addr, c.DBName, c.User, c.Passwd, c.TLS = "tcp", a.HostPort, a.Database, a.User, password, config.Clone()
	if config == nil {
		c.TLSConfig = "preferred"
	}
	c.ClientFoundRows = true // an update to the same values has not lost a race
	c.Logger = &mysql.NopLogger{}
	c.Params = map[string]string{
		"sql_mode":   "'TRADITIONAL'", // as Nova sets it: a name that does not fit is refused, not cut
		"autocommit": "1",
		// A write that waits for a lock must not land long after its call has ended.
		"innodb_lock_wait_timeout": "4",
		"lock_wait_timeout":        "4",
	}
	connector, err := mysql.NewConnector(c)
	if err != nil {
		return nil, err
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(4)
	// Calls are rare, and an idle connection may have died with the host that is being recovered.
	pool.SetMaxIdleConns(0)
	return &DB{a, pool}, nil
}

// Close refuses further calls.
func (db *DB) Close() error { return db.sql.Close() }
