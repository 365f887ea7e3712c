--  Waits at the end of calls that Ada names in different ways.
with Ada.Text_IO;

procedure Shop is
   package Till is
      procedure Open (Coins : Integer);
      procedure Open (Note : String);
      pragma No_Inline (Open);
   end Till;

   package body Till is
      procedure Ring;
      pragma Inline_Always (Ring);

      procedure Ring is
         Key : Character;
      begin
         Ada.Text_IO.Get (Key); --  @ring
      end Ring;

      procedure Open (Coins : Integer) is
      begin
         Ada.Text_IO.Put_Line ("ready");
         Ada.Text_IO.Flush;
         Ring; --  @coins
         Ada.Text_IO.Put_Line (Integer'Image (Coins));
      end Open;

      procedure Open (Note : String) is
      begin
         Open (Note'Length); --  @note
         Ada.Text_IO.Put_Line (Note);
      end Open;
   end Till;
begin
   Till.Open ("five"); --  @shop
   Ada.Text_IO.New_Line;
end Shop;
