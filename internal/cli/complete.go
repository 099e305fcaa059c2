package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
)

// completeWait keeps a hung daemon from hanging the shell.
const completeWait = 2 * time.Second

// source asks the daemon for words. Without an answer there are none.
type source func(ctx context.Context, c *api.Client) []string

func (a *app) complete(from source) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		c, err := a.client()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completeWait)
		defer cancel()
		return slices.DeleteFunc(from(ctx, c), func(word string) bool {
			return word == "" || !strings.HasPrefix(word, prefix) || escape(word) != word
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) completeFirst(from source) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(from)(cmd, args, prefix)
	}
}

func incidentIDs(ctx context.Context, c *api.Client) (ids []string) {
	all, _ := c.Incidents(ctx)
	for _, i := range summaries(all) {
		ids = append(ids, i.ID)
	}
	return ids
}
