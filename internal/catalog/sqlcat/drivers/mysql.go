package drivers

import (
	"cmp"
	"database/sql"
	"errors"
	"net"
	"net/url"

	"github.com/go-sql-driver/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

func init() {
	// MySQL's default collation would take "orders" and "Orders" for one table.
	dialect := sqlcat.Dialect{TableOptions: "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", Classify: classifyMySQL}
	sqlcat.Register("mysql", sqlcat.Driver{Dialect: dialect, Open: openMySQL})
}

var errMySQLURL = errors.New("catalog.url does not have the form mysql://user:password@host:3306/database?tls=true")

func openMySQL(address string) (*sql.DB, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errMySQLURL
	}
	host := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	config, err := mysql.ParseDSN("tcp(" + host + ")" + u.EscapedPath() + "?" + u.Query().Encode())
	if err != nil {
		return nil, errMySQLURL
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func classifyMySQL(err error) error {
	var e *mysql.MySQLError
	if !errors.As(err, &e) {
		return err
	}
	switch e.Number {
	case 1062: // ER_DUP_ENTRY
		return lake.ErrExists
	case 1044, 1045, 1046, 1049, 1142: // No access, wrong password, no database, unknown database, no privilege.
		return fault.Refuse("%w: %s", e, deniedRemedy)
	}
	return err
}
