package novadb

import "context"

// CheckGrants fails unless the account may make every change. It changes nothing: the server checks a statement as it prepares it.
func (db *DB) CheckGrants(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	statement, err := db.sql.PrepareContext(ctx, swap)
	if err != nil {
		return db.explain(err)
	}
	return statement.Close()
}
