package ctl

import (
	"bufio"
	"encoding/base64"
	"net/http"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/cli"
)

const putUser = "PUT /users/{username}"

var userVerbs = []verb{{
	name: "add_user", args: "username [password]", flags: "pre-hashed-password",
	help:   "Create a user, with no permissions. A password left out is read from standard input.",
	banner: `Adding user "{username}" ...`,
	run:    withPassword(addUser),
}, {
	name: "delete_user", args: "username", needs: needsUser,
	help:   "Delete a user.",
	banner: `Deleting user "{username}" ...`,
	run:    sending("DELETE /users/{username}"),
}, {
	name: "change_password", args: "username [password]", needs: needsUser,
	help:   "Change a user's password.",
	banner: `Changing password for user "{username}" ...`,
	run:    withPassword(func(c *call, password string) error { return c.send(putUser, cli.Object{"password": password}) }),
}, {
	name: "clear_password", args: "username", needs: needsUser,
	help:   "Take away a user's password, so that none logs in.",
	banner: `Clearing password for user "{username}" ...`,
	run:    func(c *call) error { return c.send(putUser, cli.Object{"password_hash": ""}) },
}, {
	name: "authenticate_user", args: "username [password]",
	help:   "Check a user's password.",
	banner: `Authenticating user "{username}" ...`,
	run: withPassword(func(c *call, password string) error {
		switch err := c.send("POST /users/{username}/authenticate", cli.Object{"password": password}); {
		case cli.Refused(err, http.StatusUnauthorized):
			return fail(exitData, "%s", c.expand("Error:\nError: failed to authenticate user \"{username}\"\nuser '{username}' - invalid credentials"))
		case err != nil:
			return err
		}
		c.answerWith("Success", cli.Object{"message": "Success"})
		return nil
	}),
}, {
	name: "hash_password", args: "[password]", needs: needsNoNode,
	help:   "Print a salted hash of a password, for a definitions file.",
	banner: "Will hash provided password",
	run: withPassword(func(c *call, password string) error {
		if password == "" {
			return badArgument("password cannot be an empty string")
		}
		return c.say(base64.StdEncoding.EncodeToString(meta.Hashing("sha256").Hash(password)))
	}),
}, {
	name: "set_user_tags", args: "username [tag...]", needs: needsUser,
	help:   "Replace a user's tags.",
	banner: `Setting tags for user "{username}" to [{tag}] ...`,
	run:    func(c *call) error { return c.send(putUser, cli.Object{"tags": strings.Join(c.rest, ",")}) },
}, {
	name:   "list_users",
	help:   "List the users and their tags.",
	banner: "Listing users ...",
	list:   &listing{route: "GET /users", shown: "user tags", derived: map[string]derived{"user": field("name")}},
}}

func addUser(c *call, password string) error {
	user := cli.Object{"password": password, "tags": ""}
	if c.on("pre-hashed-password") {
		if _, err := base64.StdEncoding.DecodeString(password); err != nil {
			return badArgument("Could not Base64 decode provided password hash value")
		}
		user = cli.Object{"password_hash": password, "tags": ""}
	}
	switch err := c.send("GET /users/{username}", nil); {
	case err == nil:
		return fail(exitSoftware, "%s", c.expand("Error:\nUser \"{username}\" already exists"))
	case !cli.Refused(err, http.StatusNotFound):
		return err
	}
	if err := c.send(putUser, user); err != nil {
		return err
	}
	c.inform("Done. The user has no permissions yet; see '" + c.env.Name + " help set_permissions'.")
	return nil
}

func withPassword(run func(c *call, password string) error) func(*call) error {
	return func(c *call) error {
		password, err := c.password()
		if err != nil {
			return err
		}
		return run(c, password)
	}
}

// password is the argument, or else a line of standard input, which a terminal does not echo.
func (c *call) password() (string, error) {
	if c.has("password") {
		return c.get("password"), nil
	}
	c.inform("Password: ")
	if file, ok := c.env.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		password, err := term.ReadPassword(int(file.Fd()))
		return string(password), err
	}
	lines := bufio.NewScanner(c.env.Stdin)
	if !lines.Scan() {
		return "", fail(exitData, "Error:\nPassword is not provided via argument or stdin")
	}
	return strings.TrimSpace(strings.TrimPrefix(lines.Text(), cli.ByteOrderMark)), nil
}

var permissionVerbs = []verb{{
	name: "set_permissions", args: "username conf write read", flags: "vhost", needs: needsUser | needsVhost,
	help:   "Give a user patterns of the names that they may configure, write and read.",
	banner: `Setting permissions for user "{username}" in vhost "{vhost}" ...`,
	run:    setPermissions,
}, {
	name: "set_permissions_globally", args: "username conf write read", needs: needsUser,
	help:   "Set a user's permissions in every virtual host.",
	banner: `Setting permissions for user "{username}" in all virtual hosts ...`,
	run: func(c *call) error {
		var vhosts []struct{ Name string }
		if err := c.fetch("GET /vhosts", &vhosts); err != nil {
			return err
		}
		for _, vhost := range vhosts {
			c.values["vhost"] = vhost.Name
			if err := setPermissions(c); err != nil {
				return err
			}
		}
		return nil
	},
}, {
	name: "clear_permissions", args: "username", flags: "vhost", needs: needsUser | needsVhost,
	help:   "Shut a user out of a virtual host.",
	banner: `Clearing permissions for user "{username}" in vhost "{vhost}" ...`,
	run:    func(c *call) error { return c.clear("DELETE /permissions/{vhost}/{username}") },
}, {
	name: "list_permissions", flags: "vhost", needs: needsVhost,
	help:   "List the permissions in a virtual host.",
	banner: `Listing permissions for vhost "{vhost}" ...`,
	list:   &listing{route: "GET /vhosts/{vhost}/permissions", shown: "user configure write read"},
}, {
	name: "list_user_permissions", args: "username", needs: needsUser,
	help:   "List a user's permissions.",
	banner: `Listing permissions for user "{username}" ...`,
	list:   &listing{route: "GET /users/{username}/permissions", shown: "vhost configure write read"},
}, {
	name: "set_topic_permissions", args: "username exchange write read", flags: "vhost", needs: needsUser | needsVhost,
	help:   "Give a user patterns of the routing keys that they may use on a topic exchange.",
	banner: `Setting topic permissions on "{exchange}" for user "{username}" in vhost "{vhost}" ...`,
	run: func(c *call) error {
		return c.send("PUT /topic-permissions/{vhost}/{username}",
			cli.Object{"exchange": c.get("exchange"), "write": c.get("write"), "read": c.get("read")})
	},
}, {
	name: "clear_topic_permissions", args: "username [exchange]", flags: "vhost", needs: needsUser | needsVhost,
	help: "Remove a user's topic permissions, on one exchange or all.",
	run: func(c *call) error {
		if c.has("exchange") {
			c.inform(`Clearing topic permissions on "{exchange}" for user "{username}" in vhost "{vhost}" ...`)
			return c.clear("DELETE /topic-permissions/{vhost}/{username}/{exchange}")
		}
		c.inform(`Clearing topic permissions for user "{username}" in vhost "{vhost}" ...`)
		return c.clear("DELETE /topic-permissions/{vhost}/{username}")
	},
}, {
	name: "list_topic_permissions", flags: "vhost", needs: needsVhost,
	help:   "List the topic permissions in a virtual host.",
	banner: `Listing topic permissions for vhost "{vhost}" ...`,
	list:   &listing{route: "GET /vhosts/{vhost}/topic-permissions", shown: "user exchange write read"},
}, {
	name: "list_user_topic_permissions", args: "username", needs: needsUser,
	help:   "List a user's topic permissions.",
	banner: `Listing topic permissions for user "{username}" ...`,
	list:   &listing{route: "GET /users/{username}/topic-permissions", shown: "vhost exchange write read", noHeader: true},
}}

func setPermissions(c *call) error {
	return c.send("PUT /permissions/{vhost}/{username}",
		cli.Object{"configure": c.get("conf"), "write": c.get("write"), "read": c.get("read")})
}
