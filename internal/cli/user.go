package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

type userCommands struct {
	Login login `embed:""`

	List        userList        `cmd:"" help:"List the users."`
	Add         userAdd         `cmd:"" help:"Create a user."`
	SetPassword userSetPassword `cmd:"" help:"Change a user's password."`
	SetTags     userSetTags     `cmd:"" help:"Replace a user's tags."`
	Delete      userDelete      `cmd:"" help:"Delete a user and close its connections."`
	Grant       userGrant       `cmd:"" help:"Set what a user may do in a namespace."`
	Revoke      userRevoke      `cmd:"" help:"Shut a user out of a namespace."`
	Permissions userPermissions `cmd:"" help:"List the permissions of one user, or of all."`
}

func (*userCommands) Help() string {
	return `Examples:

  echo change-me | ferry user add app --password-stdin
  ferry user grant app /
  ferry user list`
}

func userResource(n name) resource {
	return resource{"users/" + escape(string(n)), fmt.Sprintf("there is no user %q: see ferry user list", n)}
}

type userList struct{ listing }

func (cmd *userList) Run(api *client, c *console) error {
	list, err := api.get(resource{path: "users"})
	if err != nil {
		return err
	}
	type user struct {
		Name string
		Tags []string
	}
	return printList(c.out, cmd.listing, list, []string{"NAME", "TAGS"}, func(u user) []string {
		return []string{u.Name, strings.Join(u.Tags, ",")}
	})
}

type userAdd struct {
	Name name     `arg:"" help:"The new user."`
	Tags []string `placeholder:"TAG" help:"Tags, such as administrator. An application needs none."`
	newPassword
}

func (*userAdd) Help() string {
	return `A new user can enter no namespace until it is granted one.

Examples:

  echo change-me | ferry user add ops --tags administrator --password-stdin`
}

func (cmd *userAdd) Run(ctx context.Context, api *client, c *console) error {
	// A wrong address or login should show before the password has been typed twice.
	if err := api.check(resource{path: "whoami"}); err != nil {
		return err
	}
	secret, err := cmd.read(ctx, c)
	if err != nil {
		return err
	}
	err = api.create(userResource(cmd.Name), map[string]string{"password": secret, "tags": strings.Join(cmd.Tags, ",")})
	if errors.Is(err, errExists) {
		return fmt.Errorf("user %q exists already: change it with ferry user set-password or set-tags", cmd.Name)
	} else if err == nil {
		c.remark("Added user %q. Let it into a namespace with ferry user grant.", cmd.Name)
	}
	return err
}

type userSetPassword struct {
	Name name `arg:"" help:"The user."`
	newPassword
}

func (*userSetPassword) Help() string {
	return `Connections that are open stay open.

Examples:

  echo change-me-again | ferry user set-password app --password-stdin`
}

func (cmd *userSetPassword) Run(ctx context.Context, api *client, c *console) error {
	if err := api.check(userResource(cmd.Name)); err != nil {
		return err
	}
	secret, err := cmd.read(ctx, c)
	if err != nil {
		return err
	}
	if err = api.change(http.MethodPatch, userResource(cmd.Name), map[string]string{"password": secret}); err == nil {
		c.remark("Changed the password of %q.", cmd.Name)
	}
	return err
}

type userSetTags struct {
	Name name     `arg:"" help:"The user."`
	Tags []string `arg:"" optional:"" help:"All of its tags from now on. With none, they are removed."`
}

func (*userSetTags) Help() string {
	return `The administrator tag lets a user manage the broker. With management, policymaker or monitoring, a user can log in to the HTTP API and look.

Examples:

  ferry user set-tags app monitoring`
}

func (cmd *userSetTags) Run(api *client, c *console) error {
	tags := strings.Join(cmd.Tags, ",")
	err := api.change(http.MethodPatch, userResource(cmd.Name), map[string]string{"tags": tags})
	if err == nil {
		c.remark("The tags of %q are now [%s].", cmd.Name, tags)
	}
	return err
}

type userDelete struct {
	Name name `arg:"" help:"The user."`
	consent
}

func (*userDelete) Help() string { return "Examples:\n\n  ferry user delete app --yes" }

func (cmd *userDelete) Run(ctx context.Context, api *client, c *console) error {
	user := userResource(cmd.Name)
	if err := api.check(user); err != nil {
		return err
	} else if err := cmd.ask(ctx, c, fmt.Sprintf("Delete user %q and close its connections?", cmd.Name)); err != nil {
		return err
	}
	err := api.change(http.MethodDelete, user, nil)
	if err == nil {
		c.remark("Deleted user %q.", cmd.Name)
	}
	return err
}
