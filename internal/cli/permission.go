package cli

import (
	"cmp"
	"fmt"
	"net/http"
)

// membership is the arguments that name one permission.
type membership struct {
	Name      name `arg:"" help:"The user."`
	Namespace name `arg:"" help:"The namespace. The default one is /."`
}

// resource first checks both names, because the API does not say which one is wrong.
func (m membership) resource(api *client) (resource, error) {
	return resource{
		"permissions/" + escape(string(m.Namespace)) + "/" + escape(string(m.Name)),
		fmt.Sprintf("user %q has no permission in namespace %q", m.Name, m.Namespace),
	}, api.check(userResource(m.Name), namespaceResource(m.Namespace))
}

type userGrant struct {
	membership
	Configure *string `placeholder:"REGEXP" help:"Queues and exchanges that it may declare and delete."`
	Write     *string `placeholder:"REGEXP" help:"Exchanges that it may publish to, and what it may bind as a destination."`
	Read      *string `placeholder:"REGEXP" help:"Queues that it may consume from or purge, and exchanges that it may bind as a source."`
}

func (*userGrant) Help() string {
	return `With no pattern, the user may do everything in the namespace. With any, those left out allow nothing. A pattern matches anywhere in a name, unless ^ and $ anchor it.

Examples:

  ferry user grant app /
  ferry user grant app / --read '^orders$' --write '^amq\.default$'`
}

func (cmd *userGrant) Run(api *client, c *console) error {
	permission, err := cmd.resource(api)
	if err != nil {
		return err
	}
	rest := ""
	if cmp.Or(cmd.Configure, cmd.Write, cmd.Read) == nil {
		rest = ".*"
	}
	configure, write, read := *cmp.Or(cmd.Configure, &rest), *cmp.Or(cmd.Write, &rest), *cmp.Or(cmd.Read, &rest)
	err = api.change(http.MethodPut, permission, map[string]string{"configure": configure, "write": write, "read": read})
	if err == nil {
		c.remark("In namespace %q, user %q now has configure '%s', write '%s' and read '%s'.", cmd.Namespace, cmd.Name, configure, write, read)
	}
	return err
}

type userRevoke struct{ membership }

func (*userRevoke) Help() string {
	return "The user's connections to the namespace are closed.\n\nExamples:\n\n  ferry user revoke app /"
}

func (cmd *userRevoke) Run(api *client, c *console) error {
	permission, err := cmd.resource(api)
	if err != nil {
		return err
	}
	if err = api.change(http.MethodDelete, permission, nil); err == nil {
		c.remark("User %q can no longer enter namespace %q.", cmd.Name, cmd.Namespace)
	}
	return err
}

type userPermissions struct {
	Name name `arg:"" optional:"" help:"The user."`
	listing
}

func (*userPermissions) Help() string { return "Examples:\n\n  ferry user permissions app --json" }

func (cmd *userPermissions) Run(api *client, c *console) error {
	from := resource{path: "permissions"}
	if cmd.Name != "" {
		from = userResource(cmd.Name)
		from.path += "/permissions"
	}
	list, err := api.get(from)
	if err != nil {
		return err
	}
	type permission struct{ User, VHost, Configure, Write, Read string }
	return printList(c.out, cmd.listing, list, []string{"USER", "NAMESPACE", "CONFIGURE", "WRITE", "READ"}, func(p permission) []string {
		return []string{p.User, p.VHost, p.Configure, p.Write, p.Read}
	})
}
