package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
)

func (a *app) auditCommand() *cobra.Command {
	const shown = 30
	var all bool
	cmd := &cobra.Command{
		Use:               "audit",
		Short:             "List what operators have asked for, and what came of it",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			entries, err := c.Audit(cmd.Context())
			if err != nil {
				return err
			}
			return result(a, entries, func(w io.Writer) {
				if len(entries) == 0 {
					printLine(w, "No operator has asked for anything.")
					return
				}
				more := max(len(entries)-shown, 0)
				if all {
					more = 0
				}
				t := newTable(w, "WHEN", "WHO", "FROM", "OUTCOME", "REQUEST")
				for _, e := range entries[:len(entries)-more] {
					request := strings.TrimSpace(e.Action + " " + e.Request)
					if e.Error != "" {
						request += ": " + strings.ReplaceAll(e.Error, "\n", "; ")
					}
					// A refusal has a line for each blocker, and a body may be indented.
					t.row(stamp(e.At), e.By, e.From, string(e.Outcome), strings.Join(strings.Fields(request), " "))
				}
				t.Flush()
				if more > 0 {
					printLine(w, "... and %d older; --all lists them", more)
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "list every entry that is kept")
	return cmd
}
