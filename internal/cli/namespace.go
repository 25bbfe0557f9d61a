package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

type namespaceCommands struct {
	Login login `embed:""`

	List   namespaceList   `cmd:"" help:"List the namespaces."`
	Add    namespaceAdd    `cmd:"" help:"Create a namespace."`
	Delete namespaceDelete `cmd:"" help:"Delete a namespace with its queues and messages."`
}

func (*namespaceCommands) Help() string {
	return `Examples:

  ferry namespace add staging
  ferry namespace list`
}

func namespaceResource(n name) resource {
	return resource{"vhosts/" + escape(string(n)), fmt.Sprintf("there is no namespace %q: see ferry namespace list", n)}
}

type namespaceList struct{ listing }

func (cmd *namespaceList) Run(api *client, c *console) error {
	list, err := api.get(resource{path: "vhosts"})
	if err != nil {
		return err
	}
	type namespace struct {
		Name, Description string
		Tags              []string
		QueueType         string `json:"default_queue_type"`
	}
	return printList(c.out, cmd.listing, list, []string{"NAME", "QUEUE TYPE", "TAGS", "DESCRIPTION"}, func(ns namespace) []string {
		return []string{ns.Name, ns.QueueType, strings.Join(ns.Tags, ","), ns.Description}
	})
}

type namespaceAdd struct {
	Name             name     `arg:"" help:"The new namespace."`
	Description      string   `placeholder:"TEXT" help:"What it is for."`
	Tags             []string `placeholder:"TAG" help:"Labels of your own."`
	DefaultQueueType string   `enum:"classic,quorum" default:"classic" help:"The type of a durable queue that declares none: classic or quorum."`
}

func (*namespaceAdd) Help() string {
	return `Whoever creates a namespace may do everything in it.

Examples:

  ferry namespace add billing --description 'Invoices and payments'`
}

func (cmd *namespaceAdd) Run(api *client, c *console) error {
	err := api.create(namespaceResource(cmd.Name), map[string]string{
		"description": cmd.Description, "tags": strings.Join(cmd.Tags, ","), "default_queue_type": cmd.DefaultQueueType,
	})
	if errors.Is(err, errExists) {
		return fmt.Errorf("namespace %q exists already, and was left as it is", cmd.Name)
	} else if err == nil {
		c.remark("Added namespace %q. Let users into it with ferry user grant.", cmd.Name)
	}
	return err
}

type namespaceDelete struct {
	Name name `arg:"" help:"The namespace."`
	consent
}

func (*namespaceDelete) Help() string { return "Examples:\n\n  ferry namespace delete staging --yes" }

func (cmd *namespaceDelete) Run(ctx context.Context, api *client, c *console) error {
	namespace := namespaceResource(cmd.Name)
	if err := api.check(namespace); err != nil {
		return err
	} else if err := cmd.ask(ctx, c, fmt.Sprintf("Delete namespace %q with all its queues and messages?", cmd.Name)); err != nil {
		return err
	}
	err := api.change(http.MethodDelete, namespace, nil)
	if err == nil {
		c.remark("Deleted namespace %q.", cmd.Name)
	}
	return err
}
